"""Whether the probe was held still through a loop, and how far the heart swings by itself.

A heartbeat swings the view and deforms it together. A probe that slips moves the view and deforms nothing.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from usreg.align.estimation import Estimate
from usreg.scan.working_grid import Scan

MOST_STEPS = 16
ONE_BEAT = 36
"""Frames that hold a whole beat even at 24 volumes a second and 40 beats a minute."""
SAME_HEART = 0.35
"""The similarity that a heart keeps with itself at any phase."""
WHOLE_HEART_MM, WHOLE_HEART_SWAY = 150.0, 3.5
"""A view this wide swings at most so many times as far as it deforms. A narrower one swings as far but deforms less."""

PairOf = Callable[[int, int, np.ndarray], Estimate]
"""The numbers of a fixed and a moving frame, and a guess -> their registration."""


class Steadiness(NamedTuple):
    sway: float
    """How far this heart swings for each mm by which it deforms."""
    drift_mm: float
    """The largest motion between two frames that the heartbeat does not explain."""


def largest_sway(scan: Scan) -> float:
    return WHOLE_HEART_SWAY * max(WHOLE_HEART_MM / scan.side_mm, 1) ** 1.5


def study(frames: int, scan: Scan, register: PairOf) -> Steadiness:
    """Frames are compared with their neighbours, which shows a slip, and with distant ones, which shows a drift."""
    numbers = np.unique(np.linspace(0, frames - 1, MOST_STEPS).round().astype(int)).tolist()
    steps = [register(one, other, np.eye(4)) for one, other in pairwise(numbers)]
    poses = [np.eye(4)]
    for step in steps:
        poses.append(poses[-1] @ step.moving_to_fixed)

    def swing(pair: Estimate) -> tuple[float, float]:
        return scan.gap_mm(pair.moving_to_fixed, np.eye(4)), pair.fit.deformation * pair.fit.spacing_mm

    travel, deformation = np.array([swing(step) for step in steps]).T
    most_sway = largest_sway(scan)
    beating = deformation > 0.15 * scan.limit_mm
    sway = float(np.median(travel[beating] / deformation[beating])) if beating.any() else most_sway

    last = len(numbers) - 1
    distant = {(n, last) for n in range(0, last // 2 + 1, 2)} | {(0, n) for n in range(last, last // 2, -2)}
    for one, other in distant:
        guess = np.linalg.solve(poses[one], poses[other])
        if other > one + 1 and scan.gap_mm(guess, np.eye(4)) > 0.5 * scan.limit_mm:
            steps.append(register(numbers[one], numbers[other], guess))
    if not all(step.fit.similarity > SAME_HEART for step in steps[:last]):
        return Steadiness(sway, scan.side_mm)
    allowed = max(most_sway, 2 * sway) if beating.sum() >= 3 else most_sway
    drift = max(moved - allowed * deformed for moved, deformed in map(swing, steps))
    return Steadiness(sway, max(drift - 0.15 * scan.limit_mm, 0))  # so much is the noise of two registrations
