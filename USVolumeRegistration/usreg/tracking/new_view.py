"""Recording a heartbeat in a new view, from live frames that were found at the edge of a known one.

Such an edge tells phases apart poorly, and takes a part of the heart's swing for the probe's motion. So the poses are
smoothed along the probe's path, and each frame's phase is the contraction that its whole sector shows.
"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from usreg.align.estimation import Estimate
from usreg.compute.backend import to_array
from usreg.compute.motions import made_rigid
from usreg.scan.inputs import spread_evenly
from usreg.scan.working_grid import Scan, plan
from usreg.tracking.frames import on_one_grid
from usreg.tracking.learning import Kept, same_view, valleys
from usreg.tracking.mean_beat import mean_beat
from usreg.tracking.path import phase_error_mm
from usreg.tracking.phases import SECTOR_VOXELS, contraction
from usreg.tracking.reference import Reference
from usreg.tracking.steadiness import ONE_BEAT
from usreg.tracking.views import View
from usreg.trust.volumes import Mapped

FEWEST_FRAMES, FEWEST_TRUSTED, MOST_USED = 12, 4, 32
"""Trusted, that is, against the view in which they were found."""
FINAL_FRAMES, FINAL_BEATS = 24, 4
"""The least for the view that replaces a draft."""
RETRY = 4
"""So many frames lie between two attempts."""
SWERVE = 0.3
"""From one frame to the next, the probe's step is expected to change by this share of the limit."""


class _Frame(NamedTuple):
    number: int
    kept: Kept
    share: float
    """Of the contraction, by the phase at which it was found."""


class NewView:
    """`clock` is the map's first heartbeat."""

    def __init__(self, clock: Reference) -> None:
        self._clock, self._tried = clock, -RETRY
        self._run: deque[_Frame] = deque()

    def offer(self, number: int, scan: Scan, found: Estimate, is_draft: bool) -> View | None:
        """The stream's `number`-th volume, near its pose. It may complete a view, in the reference's coordinates.

        A draft is wanted soon. The view that replaces it is learned from more frames, which were found in the draft.
        """
        run = self._run
        while run and (number - run[0].number >= 2 * ONE_BEAT or not same_view(run[0].kept, scan, found)):
            run.popleft()
        run.append(_Frame(number, Kept.of(scan, found), self._clock.share_at(found.evidence.frames.frame or 0)))
        if not (len(run) >= FEWEST_FRAMES if is_draft else self._is_long()) or number - self._tried < RETRY:
            return None
        self._tried = number
        trusted = sum(_unmapped(one.kept.found).verdict.trusted for one in run)
        if trusted < FEWEST_TRUSTED or (view := self._view(is_draft)) is None:
            return None
        run.clear()
        return view

    def _is_long(self) -> bool:
        beats = len(valleys([1 - one.share for one in self._run]))
        return len(self._run) >= FINAL_FRAMES and (beats >= FINAL_BEATS or len(self._run) > 1.5 * ONE_BEAT)

    def _view(self, is_draft: bool) -> View | None:
        numbers, kept = np.array([one.number for one in self._run]), [one.kept for one in self._run]
        errors = np.array([np.hypot(one.found.fit.widen(0), phase_error_mm(one.found)) for one in kept])
        own = np.array([one.found.moving_to_fixed for one in kept])
        poses = smoothed(own, numbers, errors / (SWERVE * kept[0].found.evidence.limit_mm))
        scans = [one.at(made_rigid(pose, one.scan.centre)) for one, pose in zip(kept, poses, strict=True)]
        phases = np.array([one.found.evidence.frames.frame or 0 for one in kept])
        shares = self._contraction(scans)
        if len(valleys((1 - shares).tolist())) < 2 and len(kept) <= ONE_BEAT:
            return None
        # A frame that the path moves farther than it can be off was taken during a jolt. Either end lacks a neighbour.
        usable = [n for n in range(1, len(kept) - 1) if kept[n].scan.gap_mm(own[n], poses[n]) <= errors[n]]
        if len(usable) < 2 * FEWEST_FRAMES / 3:
            return None
        usable = [usable[n] for n in spread_evenly(len(usable), MOST_USED)]
        beat = mean_beat([scans[n] for n in usable], numbers[usable], shares[usable], np.gradient(shares)[usable] > 0)
        reference = Reference(
            beat.scans, self._clock.estimator, self._clock.steadiness, shares=beat.shares, steady=beat.steady
        )
        return View(reference, phases[usable][beat.likest].tolist(), is_draft=is_draft)

    def _contraction(self, scans: list[Scan]) -> np.ndarray:
        """Of each, from 0 to 1."""
        layout = plan([scans[-1].volume], [scans[-1].sector], SECTOR_VOXELS)
        grids = to_array(on_one_grid(scans, layout, self._clock.estimator.device))
        shares = contraction(grids, np.array([one.share for one in self._run]))
        return np.linspace(0, 1, len(scans)) if shares is None else shares


def smoothed(poses: np.ndarray, numbers: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The path that bends least for how near it stays to (n, 4, 4) poses, as Whittaker's smoother gives it.

    `numbers` rise, and may skip. `errors` are in units of the second difference that is expected of the path.
    """
    steps = np.eye(numbers[-1] - numbers[0] + 1)
    seen, bends = steps[numbers - numbers[0]], np.diff(steps, 2, axis=0)
    weighed = seen.T / errors**2
    return np.tensordot(seen @ np.linalg.solve(weighed @ seen + bends.T @ bends, weighed), poses, 1)


def _unmapped(found: Estimate) -> Estimate:
    further = tuple(finding for finding in found.evidence.further if not isinstance(finding, Mapped))
    return replace(found, evidence=replace(found.evidence, further=further))
