"""A reference of one volume or one heartbeat, prepared once, and new volumes found in it at the matching phase."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from usreg.align import pipeline
from usreg.align.estimation import Estimate, Estimator
from usreg.align.patches import Image
from usreg.align.pipeline import PATCH_SIDE, QUICK, Fine, cells_of
from usreg.align.refinement import refine, support
from usreg.align.signs import Reading, pack, unpack
from usreg.compute import rigid
from usreg.compute.backend import to_array, to_floats, to_tensor
from usreg.compute.graphs import replayed
from usreg.scan import working_grid
from usreg.scan.inputs import spread_evenly
from usreg.scan.working_grid import Scan
from usreg.tracking.frames import Frames, frame_at, on_one_grid
from usreg.tracking.outlines import Outline
from usreg.tracking.phase_table import PhaseTable
from usreg.tracking.steadiness import SAME_HEART, Steadiness, study
from usreg.tracking.stronger import contraction_shares, with_stronger_beats
from usreg.trust.evidence import Evidence
from usreg.trust.rules import LEAST_ODDS
from usreg.trust.volumes import Heartbeat, LearnedFit, VolumeFit
from usreg.volume import Volume

BLENDED_UP_TO = 24
"""A beat of no more frames than this gets a blend between each two, since live frames fall between them."""
PLANE_FRAMES, PLANE_VOXELS = 14, 170_000
"""A 2D image is compared with at most this many, on a finer grid: it has few edges, so each must be sharp."""
SMALL_MOVE, SETTLED = 0.6, 0.2
"""In working voxels. After a longer move, or a longer last step, the phase and the pose are found again."""
MOST_ROUNDS = 4
PARTIAL_VIEW, ASIDE = 0.4, 0.7
"""A volume that shows less than the first share of the reference may fit another phase as well, at another pose. Under
the second, it may stay at a wrong phase from one image to the next."""
OFF_PHASE = 0.25
"""So much deformation, in working voxels, may mean that another phase fits better."""
LIKELY_FRAMES = 5
"""A learned view shows less of the heart, and a wrong phase and pose can bear each other out from image to image.
So each of the likeliest frames gets its own pose before they are compared."""
CLEARLY_WORSE = 2.0
"""Another phase is a rival unless its patches fit worse than the best one's by this many standard errors."""


class Glance(NamedTuple):
    quick: Estimate
    """Against the reference's typical frame."""
    found: Estimate
    """At the matching phase."""


class Reference:
    """`scans` are those of `one_loop`, or live frames that were each moved to their pose.

    Without a `steadiness`, or each frame's share of the contraction, they are measured. `whole_cubic_mm` is the size of
    the sector that the scans were cut from. Volumes are refined only within the mask `steady`.
    """

    def __init__(
        self,
        scans: Sequence[Scan],
        estimator: Estimator,
        steadiness: Steadiness | None = None,
        whole_cubic_mm: float = 0,
        shares: np.ndarray | None = None,
        steady: Volume | None = None,
    ) -> None:
        self.scans, self.estimator, self.steady, middle = scans, estimator, steady, scans[len(scans) // 2]
        self.cubic_mm, self.whole_cubic_mm = middle.sector.cubic_mm, whole_cubic_mm or middle.sector.cubic_mm
        self.is_part = whole_cubic_mm > 0
        self.layout = working_grid.plan([middle.volume], [middle.sector])
        self.to_world = middle.to_world(self.layout)

        grids = on_one_grid(scans, self.layout, estimator.device)
        self.typical = int((grids[:, 0] - grids[:, 0].mean(0)).abs().sum((1, 2, 3)).argmin())
        self.shares = contraction_shares(grids) if shares is None else shares
        grids, self._numbers = with_stronger_beats(grids, self.shares)
        """From here on, the grids are not numbered as the scans are."""
        self.table = PhaseTable.of(self._steady(grids)) if len(grids) > 1 else None
        self.phases_a_frame = 2 if 3 < len(scans) <= BLENDED_UP_TO else 1
        if self.phases_a_frame == 2:
            grids = torch.stack([grids, (grids + grids.roll(-1, 0)) / 2], 1).flatten(0, 1)
        self.phases, self._hidden = Fine.of(self._steady(grids), QUICK.fine_patches), None
        if steady is not None:  # overlap and clutter are judged on the whole sector
            self._hidden = 0 * self.phases.others.grey[:1]
            self.phases = self.phases._replace(others=Image.of(grids.flip(0), 1), inside=cells_of(grids))
        if steadiness is None and len(scans) > 1:
            steadiness = study(len(scans), middle, self._register_frames)
        self.steadiness = steadiness

    def find(self, scan: Scan, guess: np.ndarray) -> Estimate:
        """Search at any rotation."""
        scan = scan.on(self.estimator.device)
        return self.confirm(self.glance(scan, guess), scan, guess)

    def glance(self, scan: Scan, guess: np.ndarray) -> Glance:
        """The quick part of `find`."""
        quick = self.estimator.attempt([self.scans[self.typical], scan], [guess], QUICK)
        # Against another phase even the right pose is loose, so a quick one is judged only once the phase is matched.
        return Glance(quick, quick if self.table is None else self._at_its_phase(scan, self._prepare(scan), quick))

    def confirm(self, glance: Glance, scan: Scan, guess: np.ndarray) -> Estimate:
        """The rest of `find`, which costs nothing if the glance was clear."""
        (quick, found), typical = glance, self.scans[self.typical]
        if found.is_clear:
            return found
        confirmed = self.estimator.confirm(quick, typical, scan, guess)
        if self.table is None:
            return confirmed
        if confirmed is not quick:
            found = self._at_its_phase(scan, self._prepare(scan), confirmed)
        return self.estimator.unless_mirrored(found, self.scans[int(found.evidence.frames.frame or 0)], scan)

    def _at_its_phase(self, scan: Scan, live: Fine, found: Estimate) -> Estimate:
        """The pose leans towards the typical frame's phase, so each frame gets its own before they are compared."""
        to_world = scan.to_world(self.layout)
        poses, misfits = self._at_each_frame(live, np.linalg.inv(found.moving_to_fixed @ to_world) @ self.to_world)
        near = self._follow(scan, live, poses[misfits.sum(1).argmin()]).adding(*found.evidence.further)
        return near.with_fit(similarity_before=found.fit.similarity_before)

    def _at_each_frame(self, live: Fine, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Refine `pose` against each frame. Gives the (frames, 4, 4) poses, and the (frames, patches) misfits there."""
        grey = self.phases.others.grey[self.phases_a_frame - 1 :: self.phases_a_frame]  # the last first
        frames = Image(grey if self._hidden is None else grey + self._hidden, 1)
        poses, misfits, points = _at_each(live, frames, to_floats(pose, self.estimator.device), 5)
        found = to_array(torch.cat([poses.flatten(1), misfits, points], 1)).astype(float)
        poses_found, misfits_found, shares = np.split(found, [16, 16 + misfits.shape[1]], 1)
        return poses_found.reshape(-1, 4, 4), misfits_found[:, np.median(shares, 0) > PATCH_SIDE**2]

    def follow(self, scan: Scan, guess: np.ndarray) -> Estimate:
        """Refine a pose that is within a few millimetres."""
        pose = np.linalg.inv(guess @ scan.to_world(self.layout)) @ self.to_world
        return self._follow(scan, self._prepare(scan), pose)

    @cached_property
    def outline(self) -> Outline:
        return Outline.of(self.scans[self.typical])

    def ready(self) -> Self:
        """With what its links need worked out now, and not by each of the threads that measure them."""
        _ = self.frames, self.outline.probe
        return self

    @cached_property
    def frames(self) -> Frames:
        chosen = spread_evenly(len(self.scans), PLANE_FRAMES)
        scans, middle = [self.scans[n] for n in chosen], self.scans[chosen[len(chosen) // 2]]
        layout = working_grid.plan([middle.volume], [middle.sector], PLANE_VOXELS)
        grids = on_one_grid(scans, layout, self.estimator.device)
        grids, numbers = with_stronger_beats(grids, None if self.shares is None else self.shares[chosen])
        to_world = middle.to_world(layout)
        grey, to_index = Image.of(grids, 1).grey[:, 0], np.linalg.inv(to_world)
        to_index[:3, 3] += (np.array(grey.shape[:0:-1]) - 1) / 2
        return Frames([chosen[n] for n in numbers], grey, to_index, to_world)

    def share_at(self, frame: float) -> float:
        """Of the contraction, or 0 if the beat shows none."""
        count = len(self.scans)
        return 0.0 if self.shares is None else float(np.interp(frame, range(count), self.shares, period=count))

    def likeness(self, scan: Scan, pose: np.ndarray) -> np.ndarray:
        """(frames,): how like each frame the scan is, at a pose that is known."""
        if self.table is None:
            return np.ones(1)
        on_grids = to_floats(np.linalg.inv(pose @ scan.to_world(self.layout)) @ self.to_world, self.estimator.device)
        scores = to_array(self.table.scores(self._prepare(scan).others, on_grids))
        return scores[np.unique(self._numbers, return_index=True)[1]]

    def _steady(self, grids: Tensor) -> Tensor:
        return grids if self.steady is None else working_grid.restricted(grids, self.to_world, self.steady)

    def _prepare(self, scan: Scan) -> Fine:
        return Fine.of(scan.grid(self.layout, self.estimator.device)[None], QUICK.fine_patches)

    def _follow(self, scan: Scan, live: Fine, start: np.ndarray) -> Estimate:
        """The phase is read at the pose so far. After a long move both may lock wrongly, so every frame is tried."""
        found, pose = self._settle(scan, live, start)
        if self.steadiness is None:
            return found
        shown = found.fit.overlap * min(scan.sector.cubic_mm, self.cubic_mm) / self.whole_cubic_mm
        has_rivals, rivals_mm = _travel(pose, start) > SMALL_MOVE or shown < PARTIAL_VIEW, 0.0
        is_the_heart = found.fit.odds >= LEAST_ODDS or found.fit.similarity > 2 * SAME_HEART
        if is_the_heart and (has_rivals or shown < ASIDE or found.fit.deformation > OFF_PHASE):
            poses, misfits = self._at_each_frame(live, pose)
            if _travel(best := poses[misfits.sum(1).argmin()], pose) > SMALL_MOVE / 2:
                again, pose = self._settle(scan, live, best)
                found = again.with_fit(similarity_before=found.fit.similarity_before)
            rivals_mm = self._gap_to_rival_phases(poses, misfits, pose) if has_rivals else 0.0
        swing_mm = self.steadiness.sway * found.fit.deformation * self.layout.spacing_mm
        return found.adding(Heartbeat(max(swing_mm, rivals_mm), self.steadiness.drift_mm))

    def _settle(self, scan: Scan, live: Fine, pose: np.ndarray) -> tuple[Estimate, np.ndarray]:
        """Also gives the pose between the two grids."""
        device, readings, held = self.estimator.device, [], (self.phases, self.table, self.phases_a_frame, self._hidden)
        for _ in range(MOST_ROUNDS):  # the phase and the pose each sharpen the other, so they are found in turn
            reading = unpack(pack(*replayed(_step, *held, live, to_floats(pose, device))))
            readings.append(reading)
            travel, pose = _travel(reading.pose, pose), reading.pose
            if travel < SMALL_MOVE and reading.signs["last_step"] < SETTLED:
                break
        reading.signs["similarity_before"] = readings[0].signs["similarity_before"]
        frame = frame_at(self._numbers, float(np.nan_to_num(reading.signs.pop("frame"))))
        return self._estimate(reading, scan.to_world(self.layout)).at(frame=frame), pose

    def _estimate(self, reading: Reading, moving_to_world: np.ndarray) -> Estimate:
        fit = (VolumeFit if self.steady is None else LearnedFit)(spacing_mm=self.layout.spacing_mm, **reading.signs)
        matrix = self.to_world @ np.linalg.inv(moving_to_world @ reading.pose)
        return Estimate(matrix, Evidence(fit, self.scans[0].limit_mm))

    def _gap_to_rival_phases(self, poses: np.ndarray, misfits: np.ndarray, pose: np.ndarray) -> float:
        """How far, in mm over the reference, `pose` is from the farthest one that fits some phase about as well."""
        worse, count = misfits - misfits[misfits.sum(1).argmin()], misfits.shape[1]
        rivals = poses if count < 3 else poses[worse.mean(1) <= CLEARLY_WORSE * worse.std(1, ddof=1) / count**0.5]
        moves = self.to_world @ np.linalg.inv(pose) @ rivals @ np.linalg.inv(self.to_world)
        return max((self.scans[0].gap_mm(move, np.eye(4)) for move in moves), default=np.nan)

    def _register_frames(self, fixed: int, moving: int, guess: np.ndarray) -> Estimate:
        """Two frames of the reference. They are searched only if refinement from `guess` does not settle."""
        device = self.estimator.device
        pair = self.phases.take(
            to_tensor(np.searchsorted(self._numbers, [fixed, moving]), device) * self.phases_a_frame
        )
        start = to_floats(np.linalg.inv(guess @ self.to_world) @ self.to_world, device)
        found = self._estimate(unpack(pack(*pipeline.settle_near(pair, start, 6))), self.to_world)
        if found.fit.similarity > 2 * SAME_HEART and found.fit.last_step < SETTLED:
            return found
        searched = self.estimator.attempt([self.scans[fixed], self.scans[moving]], [found.moving_to_fixed], QUICK)
        return max(found, searched, key=lambda estimate: estimate.fit.similarity)


def _travel(pose: np.ndarray, other: np.ndarray) -> float:
    return float(rigid.embed(to_floats(pose - other), pipeline.RADIUS).norm())


def _at_each(live: Fine, frames: Image, pose: Tensor, steps: int) -> tuple[Tensor, Tensor, Tensor]:
    """Refine `pose` against each frame. Gives the poses, and each patch's misfit and support there."""
    poses, fits = refine(live.patches, frames, rigid.invert(pose).expand(len(frames.grey), 4, 4), steps)
    return rigid.invert(poses), (1.04 - fits.correlation.clamp(min=0).square()).log(), support(fits)


def _step(
    phases: Fine, table: PhaseTable | None, phases_a_frame: int, hidden: Tensor | None, live: Fine, pose: Tensor
) -> tuple[Tensor, dict[str, Tensor]]:
    """Find the phase at `pose`, and refine the pose at that phase. It holds nothing, so one graph serves all views."""
    if table is None:
        phase = torch.zeros(1, dtype=torch.long, device=pose.device)
    else:
        if hidden is not None:
            likely = table.scores(live.others, pose).topk(LIKELY_FRAMES).indices
            frames = Image(phases.others.grey[len(phases.inside) - 1 - likely * phases_a_frame].add_(hidden), 1)
            poses, misfits, _ = _at_each(live, frames, pose, 2)
            pose = poses[misfits.sum(1).argmin(0, keepdim=True)][0]
        frame, towards = table.nearest(live.others, pose)
        phase = frame if phases_a_frame == 1 else (2 * frame + towards) % len(phases.inside)
    whole = fine = phases.take(phase).join(live)
    if hidden is not None:
        fine = whole._replace(others=Image(torch.cat([live.others.grey, whole.others.grey[1:] + hidden]), 1))
    pose, signs = pipeline.settle_near(fine, pose, 2, whole.others)
    return pose, signs | {"frame": phase[0] / phases_a_frame}
