"""Telling the heartbeat from the probe's motion when the reference is one volume, and so shows one phase."""

from collections import deque
from dataclasses import replace

import numpy as np

from usreg.align.estimation import Estimate
from usreg.scan.working_grid import Scan
from usreg.tracking.steadiness import SAME_HEART
from usreg.trust.volumes import OffPhase

WINDOW = 36
"""Frames that hold a whole beat even at 24 volumes a second and 40 beats a minute."""
FIRST_BEAT = 8
"""Before so many frames, the least deformed so far may still be far from the reference's phase."""
RIGID = 0.15
"""Deformation, in working voxels, that noise alone can give."""


class BeatGate:
    """Lets the pose change only at the reference's phase, where the heart is least deformed against it.

    In between, the held pose is trusted only while the heart swings as it did in a beat with the probe at rest.
    """

    def __init__(self, reference: Scan) -> None:
        self._reference = reference
        self._deformations: deque[float] = deque(maxlen=WINDOW)
        self._known_swings: deque[tuple[np.ndarray, float, float]] = deque(maxlen=3 * WINDOW)
        """Each with its deformation, and how far the probe drifted in its beat."""
        self._swings: list[tuple[np.ndarray, float]] = []
        self._matched: Estimate | None = None

    def is_beating(self, estimate: Estimate) -> bool:
        """The same heart, deformed, soon after a match: a search would find nothing better."""
        recent = self._matched is not None and len(self._swings) < WINDOW
        return recent and estimate.fit.similarity > SAME_HEART and estimate.fit.deformation > RIGID

    def filter(self, estimate: Estimate) -> Estimate:
        deformation, reach = estimate.fit.deformation, 0.35 * self._reference.limit_mm
        if estimate.fit.similarity > SAME_HEART or estimate.verdict.trusted:
            self._deformations.append(deformation)
        low, high = min(self._deformations, default=0), max(self._deformations, default=0)
        least = low + 0.1 * (high - low) if len(self._deformations) >= FIRST_BEAT else 0
        if estimate.verdict.trusted and deformation <= max(least, RIGID):
            if self._matched is not None and (drift := self._gap(self._swing(estimate), np.eye(4))) < reach:
                self._known_swings.extend((*swing, drift) for swing in self._swings)
            self._matched, self._swings = estimate, []
            return estimate

        if self._matched is None or not self.is_beating(estimate):
            return _waiting(estimate) if estimate.verdict.trusted else estimate
        swing = self._swing(estimate)
        self._swings.append((swing, deformation))
        gaps = [
            self._gap(swing, known) + drift
            for known, then, drift in self._known_swings
            if abs(then - deformation) < 0.3
        ]
        gap = min(gaps, default=self._reference.limit_mm)
        evidence = replace(self._matched.evidence, frames=estimate.evidence.frames).adding(OffPhase(gap))
        return Estimate(self._matched.moving_to_fixed.copy(), evidence)

    def _swing(self, estimate: Estimate) -> np.ndarray:
        assert self._matched is not None
        return estimate.moving_to_fixed @ np.linalg.inv(self._matched.moving_to_fixed)

    def _gap(self, one: np.ndarray, other: np.ndarray) -> float:
        return self._reference.gap_mm(one, other)


def _waiting(estimate: Estimate) -> Estimate:
    return estimate.adding(OffPhase(estimate.evidence.limit_mm))
