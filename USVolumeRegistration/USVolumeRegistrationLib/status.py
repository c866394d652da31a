"""What the panel says, in plain words."""

from dataclasses import dataclass

import slicer
from slicer.i18n import tr as _

from usreg import Registration
from USVolumeRegistrationLib.request import Request

GOOD, DOUBT, BAD, NEUTRAL = "#1b7837", "#a85d00", "#b2182b", "#555f69"


@dataclass(frozen=True)
class Status:
    headline: str
    details: str = ""
    colour: str = NEUTRAL

    @classmethod
    def ofError(cls, text: str) -> "Status":
        return cls(_("That did not work"), text, BAD)

    @classmethod
    def ofResult(cls, result: Registration, applied: bool, notes: list[str]) -> "Status":
        if result.trusted:
            motion = _("The probe turned {degrees:.1f}° and the view shifted {mm:.1f} mm.")
        else:
            motion = _("Best guess: a turn of {degrees:.1f}° and a shift of {mm:.1f} mm.")
        lines = [
            motion.format(degrees=result.rotation_deg, mm=result.shift_mm),
            _("The volumes overlap by {overlap:.0%}.").format(overlap=result.overlap),
            _("Took {seconds:.2f} s on {device}.").format(seconds=result.seconds, device=result.device),
        ]
        if result.trusted:
            lines.insert(0, _("Expected error: up to {mm:.1f} mm.").format(mm=result.expected_error_mm))
        details = "\n".join([result.reason, *lines, *notes])
        if result.trusted:
            return cls(_("Trusted, and applied"), details, GOOD)
        if applied:
            return cls(_("Not trusted, but applied. Check the overlay."), details, DOUBT)
        return cls(_("Not trusted. Nothing was moved."), details, BAD)


def frameNotes(request: Request) -> list[str]:
    """Name the frame of each volume that stands for a sequence, since the heartbeat would pass for probe motion."""
    notes = []
    for browser in slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode"):
        for node in (request.fixed, request.moving):
            if browser.IsProxyNodeID(node.GetID()):
                text = _('Used frame {frame} of {count} of "{node}". Both volumes should show the same cardiac phase.')
                frame, count = browser.GetSelectedItemNumber() + 1, browser.GetNumberOfItems()
                notes.append(text.format(frame=frame, count=count, node=node.GetName()))
    return notes
