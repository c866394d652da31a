"""Keeping frames of the live stream, and learning the heartbeat from them if the reference is a single volume."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from usreg.align.estimation import Estimate
from usreg.compute.motions import made_rigid
from usreg.scan.inputs import spread_evenly
from usreg.scan.working_grid import SECTOR_VOXELS, Scan
from usreg.tracking.outlines import thinned
from usreg.tracking.reference import BLENDED_UP_TO, Reference
from usreg.tracking.steadiness import ONE_BEAT, SAME_HEART
from usreg.tracking.views import View

AT_REST = 5.0
"""The frames of a new view lie within so many times the limit of each other."""
RIGID = 0.15
"""Deformation, in working voxels, that noise alone can give."""
FEWEST_FRAMES = 6
STEADY, STILL = 1.0, 0.5
"""While the first heartbeat is learned, the probe may move so many times the limit in a beat, or in a single one."""


class Kept(NamedTuple):
    scan: Scan
    found: Estimate

    @classmethod
    def of(cls, scan: Scan, found: Estimate) -> "Kept":
        """With a copy of the voxels, since a scanner may reuse their memory, and no finer than a working grid needs."""
        working_mm = (scan.sector.cubic_mm / SECTOR_VOXELS) ** (1 / 3)
        return cls(Scan.of(thinned(scan.volume, 0.8 * working_mm / scan.volume.spacing)), found)

    def at(self, pose: np.ndarray) -> Scan:
        return replace(self.scan, volume=self.scan.volume.moved(pose))


def same_view(kept: Kept, scan: Scan, found: Estimate) -> bool:
    """Neither the probe nor the depth or zoom has changed much."""
    then, now = kept.found.moving_to_fixed, found.moving_to_fixed
    apart = max(scan.gap_mm(then, now), float(np.linalg.norm(then @ kept.scan.centre - now @ scan.centre)))
    return apart < AT_REST * found.evidence.limit_mm and abs(kept.scan.sector.cubic_mm / scan.sector.cubic_mm - 1) < 0.2


class FirstBeat:
    """Learns the heartbeat against one volume.

    Only a frame at that volume's phase shows the probe's pose; in the others the heart has swung by itself. Those
    frames are the least deformed of each beat, and serve as anchors. If the probe has hardly moved between them, every
    frame in between is given a pose by interpolation. A beat may pass a shape twice, so it can take three anchors.
    """

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._run: deque[Kept] = deque(maxlen=3 * ONE_BEAT)
        self._tried: Kept | None = None
        """The last anchor of the last attempt."""

    def expects(self, found: Estimate) -> bool:
        """The same heart, deformed, soon after a close fit: a search would find nothing better."""
        recent = list(self._run)[-ONE_BEAT:]
        return shows_the_heart(found) and any(kept.found.is_near for kept in recent)

    def offer(self, scan: Scan, found: Estimate) -> View | None:
        """`found` is against the one volume, as a pair would be. It may complete the heartbeat."""
        if not shows_the_heart(found) or (self._run and not same_view(self._run[-1], scan, found)):
            self._run.clear()
        if not shows_the_heart(found):
            return None
        self._run.append(Kept.of(scan, found))
        run = list(self._run)
        deformations = [kept.found.fit.deformation for kept in run]
        anchors = valleys(deformations)[-3:]
        if len(run) >= ONE_BEAT and max(deformations[-ONE_BEAT:]) < RIGID:  # nothing beats, so any frames will do
            anchors = [len(run) - 1 - n * FEWEST_FRAMES // 2 for n in (2, 1, 0)]
        poses, limit_mm = np.array([run[n].found.moving_to_fixed for n in anchors]), found.evidence.limit_mm
        drift = max((scan.gap_mm(*pair) for pair in pairwise(poses)), default=np.inf)
        is_enough = len(anchors) == 3 or (drift < STILL * limit_mm and _swings_one_way(run, *anchors))
        if not is_enough or anchors[-1] - anchors[0] < FEWEST_FRAMES or run[anchors[-1]] is self._tried:
            return None
        self._tried = run[anchors[-1]]
        if drift > STEADY * limit_mm or not all(run[n].found.verdict.trusted for n in anchors):
            return None
        numbers = [anchors[0] + n for n in spread_evenly(anchors[-1] - anchors[0], BLENDED_UP_TO)]
        mask = self._reference.scans[0].mask
        scans = [replace(run[n].at(_between(poses, anchors, n, scan.centre)), mask=mask) for n in numbers]
        # A path bends between two anchors about an eighth as far as it does over three, but a breath is not so even.
        bend = scan.gap_mm(poses[0] + poses[2], 2 * poses[1]) / 4 if len(poses) == 3 else drift / 4
        return View(Reference(scans, self._reference.estimator), range(len(scans)), float(np.hypot(bend, drift / 5)))


def _swings_one_way(run: Sequence[Kept], first: int, second: int) -> bool:
    """If the heart leaves the second anchor as it left the first, a whole beat lies between the two."""
    start, between, after = (
        run[first],
        max(run[first:second], key=lambda kept: kept.found.fit.deformation),
        max(run[second:], key=lambda kept: kept.found.fit.deformation),
    )
    one, other = (
        (kept.found.moving_to_fixed - start.found.moving_to_fixed) @ start.scan.centre for kept in (between, after)
    )
    return bool(one @ other > 0.7 * np.linalg.norm(one) * np.linalg.norm(other))


def shows_the_heart(found: Estimate) -> bool:
    """Near the pose, at whatever phase. So deformation is no sign of clutter here."""
    return found.is_near or (found.fit.similarity > SAME_HEART and not found.with_fit(deformation=0).fit.may_be_clutter)


def valleys(values: Sequence[float]) -> list[int]:
    """The lowest place in each deep valley that the values have left again. Noise makes no valley."""
    low, high = min(values), max(values)
    places, lowest = [], None
    for n, value in enumerate(values):
        if value < low + 0.3 * (high - low) and (lowest is None or value < values[lowest]):
            lowest = n
        elif value > low + 0.55 * (high - low) and lowest is not None:
            places += [lowest] if lowest else []  # at the very start, the values may have been lower before
            lowest = None
    return places


def _between(poses: np.ndarray, places: Sequence[int], place: int, centre: np.ndarray) -> np.ndarray:
    """Linear interpolation of poses that lie close together."""
    shares = [np.interp(place, places, share) for share in np.eye(len(places))]
    return made_rigid(np.tensordot(shares, poses, 1), centre)
