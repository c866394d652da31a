"""What the panel says, in plain words."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import slicer
from slicer.i18n import tr as _

from usreg import Registration
from USVolumeRegistrationLib.scene.alignment import Alignment, Origin
from USVolumeRegistrationLib.scene.frames import isLinear, worldToProbe
from USVolumeRegistrationLib.scene.request import Request
from USVolumeRegistrationLib.scene.sequences import Playback, frameCount
from USVolumeRegistrationLib.scene.volumes import hasVoxels, middleOf

GOOD, DOUBT, BAD, NEUTRAL = "#1b7837", "#a85d00", "#b2182b", "#555f69"
MOST_RUNS = 12


@dataclass(frozen=True)
class Status:
    headline: str
    details: str = ""
    colour: str = NEUTRAL
    errorMm: float | None = None
    """Of a trusted motion between two ultrasound volumes, which says nothing of the CT."""
    fusionFailed: bool = False
    holds: Callable[[], bool] | None = None
    """Of a result that was applied: whether the scene still shows it."""

    def unlessOutdated(self) -> "Status":
        if self.holds is None or self.holds():
            return self
        details = _("One of its images was moved, or has changed, so its verdict does not cover this overlay.")
        return Status(_("The last result no longer applies"), details, DOUBT)

    def overCt(self, alignment: Alignment | None) -> "Status":
        """With what is known of the overlay on the CT, whose error is the fusion's and the motion's together."""
        if self.errorMm is None or alignment is None:
            return self
        lines = {
            Origin.FUSED: _(
                "Over the CT, the expected error is up to {total:.1f} mm, with {fusion:.1f} mm from the fusion."
            ),
            Origin.BY_HAND: _("The CT was placed by hand. Over the CT, the error of that placement comes on top."),
            Origin.FORCED: _("The fusion with the CT was not trusted, so the error over the CT is not known."),
            Origin.AS_LOADED: _(
                "The CT lies as it was loaded. Unless the files were aligned before, "
                "the overlay on the CT is wrong: click Fuse."
            ),
            Origin.CHANGED: _("The reference TEE or the CT holds another image than when it was aligned: click Fuse."),
            Origin.APART: _("The reference TEE lies outside the CT, so the overlay is wrong: click Fuse."),
        }
        line = lines[alignment.origin].format(total=self.errorMm + alignment.errorMm, fusion=alignment.errorMm)
        status = replace(self, details=f"{line}\n{self.details}")
        if alignment.origin in (Origin.FUSED, Origin.BY_HAND):
            return status
        forced = alignment.origin is Origin.FORCED
        warning = _("The CT's fusion is not trusted.") if forced else _("The CT is not fused.")
        return replace(status, headline=f"{warning} {_('Between the ultrasounds:')} {self.headline}", colour=DOUBT)

    @classmethod
    def ofError(cls, text: str) -> "Status":
        return cls(_("That did not work"), text, BAD)

    @classmethod
    def ofResult(cls, result: Registration, request: Request, notes: list[str], applied: bool) -> "Status":
        overlap = _("The volumes overlap by {overlap:.0%}.").format(overlap=result.overlap)
        status = cls._ofVerdict(result, [motionLine(result, request), overlap], notes, applied)
        return replace(status, errorMm=result.expected_error_mm if result.trusted else None)

    @classmethod
    def ofFusion(cls, result: Registration, notes: list[str], applied: bool) -> "Status":
        if "ct_frame" in result.signs:
            notes = [*notes, _("Frame {frame:.0f} of the CT fits best.").format(frame=result.signs["ct_frame"] + 1)]
        if "us_frame" in result.signs:
            text = _("Frame {frame:.0f} of the ultrasound fits best. Check the overlay on that frame.")
            notes = [*notes, text.format(frame=result.signs["us_frame"] + 1)]
        if "landmarks" in result.signs:
            text = _("The landmarks lie {landmark_error_mm:.1f} mm apart, the worst {landmark_error_max_mm:.1f} mm.")
            notes = [*notes, text.format(**result.signs)]
        overlap = _("The CT covers {overlap:.0%} of the sector.").format(overlap=result.overlap)
        check = [_("Check in each view that the CT's chambers lie on those of the ultrasound.")] * applied
        return replace(cls._ofVerdict(result, [overlap], notes + check, applied), fusionFailed=not applied)

    @classmethod
    def ofSequence(cls, results: list[Registration], notes: list[str]) -> "Status":
        trusted = [result for result in results if result.trusted]
        if not trusted:
            return cls(_("No frame is trusted. Nothing was moved."), "\n".join([results[0].reason, *notes]), BAD)
        errorMm = max(result.expected_error_mm for result in trusted)
        lines = [
            _("Play the sequence: the overlay moves with the probe."),
            _errorLine(errorMm),
            _timeLine(sum(result.seconds for result in results), trusted[-1].device),
            *notes,
        ]
        if len(trusted) == len(results):
            headline = _("Trusted in all {count} frames, and applied").format(count=len(results))
            return cls(headline, "\n".join(lines), GOOD, errorMm)
        lost = _("Lost frames: {frames}. They hold the last good pose, and the views warn when one is on show.")
        lines.insert(0, lost.format(frames=_lostRuns(results)))
        headline = _("Trusted in {trusted} of {count} frames, and applied")
        return cls(headline.format(trusted=len(trusted), count=len(results)), "\n".join(lines), DOUBT, errorMm)

    @classmethod
    def ofMosaic(cls, views: list[tuple[str, Registration]]) -> "Status":
        """`views` are those that were to be added to the reference, with their names."""
        used = [result for _name, result in views if result.trusted]
        text = _('Left out: "{name}". {reason}')
        leftOut = [text.format(name=name, reason=result.reason) for name, result in views if not result.trusted]
        if not used:
            return cls(_("No view fits the reference. No mosaic was made."), "\n".join(leftOut), BAD)
        errorMm = max(result.expected_error_mm for result in used)
        headline = _("Stitched {used} of {count} views").format(used=len(used) + 1, count=len(views) + 1)
        lines = [*leftOut, _errorLine(errorMm), _timeLine(used[0].seconds, used[0].device)]
        return cls(headline, "\n".join(lines), DOUBT if leftOut else GOOD, errorMm)

    @classmethod
    def _ofVerdict(cls, result: Registration, lines: list[str], notes: list[str], applied: bool) -> "Status":
        error = [_errorLine(result.expected_error_mm)] if result.trusted else []
        figures = " ".join([*lines, _timeLine(result.seconds, result.device)])
        details = "\n".join([*(error or [result.reason]), figures, *notes])
        if result.trusted:
            return cls(_("Trusted, and applied"), details, GOOD)
        if applied:
            return cls(_("Not trusted, but applied. Check the overlay."), details, DOUBT)
        return cls(_("Not trusted. Nothing was moved."), details, BAD)


def motionLine(result: Registration, request: Request) -> str:
    """The shift is between the middles of the aligned images, so that an offset in a file's header is no part of it."""
    if not all(hasVoxels(node) and isLinear(node) for node in (request.fixed, request.moving)):
        return ""
    fixed, moving = (worldToProbe(node) @ middleOf(node) for node in (request.fixed, request.moving))
    if result.trusted:
        text = _("The view has turned {degrees:.1f}° and shifted {mm:.1f} mm from the reference.")
    else:
        text = _("Best guess: a turn of {degrees:.1f}° and a shift of {mm:.1f} mm.")
    return text.format(degrees=result.rotation_deg, mm=np.linalg.norm(result.moving_to_fixed @ moving - fixed))


def alignmentLine(alignment: Alignment) -> str:
    lines = {
        Origin.FUSED: _("Fused, with an expected error of up to {mm:.1f} mm."),
        Origin.BY_HAND: _("Placed by hand, with an error that is not known."),
        Origin.FORCED: _("Fused, but that fusion was not trusted."),
        Origin.CHANGED: _("Not fused: an image has changed since it was aligned."),
    }
    return lines.get(alignment.origin, _("Not fused yet.")).format(mm=alignment.errorMm)


def frameNotes(*uses: tuple[slicer.vtkMRMLVolumeNode, str]) -> list[str]:
    """Say which frames were used of each node that stands for a sequence, given its choice of frames."""
    notes = []
    for node, frames in uses:
        if (count := frameCount(node)) > 1 and (playback := Playback.of(node)):
            if frames == "shown":
                text = _('Used frame {frame} of {count} of "{node}". Both images should show the same cardiac phase.')
            else:
                text = _('Used the whole of "{node}", {count} frames.')
            notes.append(text.format(frame=playback.shown() + 1, count=count, node=playback.sequence.GetName()))
    return notes


def planeNotes(request: Request) -> list[str]:
    """Say what Fuse uses of a biplane view."""
    fixed = request.fixed
    if second := request.secondPlaneOf(fixed):
        text = _('Used both planes. To check "{node}", choose it as TEE on show, under Advanced.')
        return [text.format(node=second.GetName())]
    if fixed and hasVoxels(fixed) and fixed.GetImageData().GetDimensions()[2] == 2:
        return [_("Used the first of the two planes, since one volume does not tell the angle between them.")]
    return []


def _errorLine(mm: float) -> str:
    return _("Expected error: up to {mm:.1f} mm.").format(mm=mm)


def _timeLine(seconds: float, device: str) -> str:
    return _("Took {seconds:.2f} s on {device}.").format(seconds=seconds, device=device)


def _lostRuns(results: list[Registration]) -> str:
    """Such as "3, 7–9", counted from 1."""
    groups = groupby(range(1, len(results) + 1), lambda number: results[number - 1].trusted)
    runs = [list(numbers) for trusted, numbers in groups if not trusted]
    shown = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:MOST_RUNS]]
    return ", ".join(shown + ["…"] * (len(runs) > MOST_RUNS))
