"""Findings about two ultrasound volumes. docs/method.md explains each measurement.

Lengths are working voxels unless their names say mm. `python -m benchmarks.calibrate` prints the coefficients.
"""

from dataclasses import dataclass
from functools import cached_property
from math import exp, hypot, log

from usreg.trust.evidence import Finding, Fit

ODDS = {
    "one": -21.79,
    "agreement": 13.19,
    "log misfit": -1.29,
    "balance": 14.16,
    "detail": 14.34,
    "log fitting_patches": 1.4,
    "deformation": -3.82,
    "log last_step": -2.43,
}
"""The log odds that the pose is the right one."""
ERROR = {"one": 1.06, "log scatter": 1.0, "log misfit": 0.4, "log clarity": -0.98, "log last_step": -0.07}
"""The log of the error that the pose stays under."""
FLOORS = {"misfit": 0.05, "scatter": 0.05, "last_step": 0.1, "clarity": 0.05, "fitting_patches": 1.0}
USUAL_SWAY = 6.0
"""Between two phases the heart as a whole moves about this many times as far as its patches slip on each other.
A reference heartbeat shows its own figure."""


@dataclass(frozen=True)
class VolumeFit(Fit):
    spacing_mm: float
    sway: float
    agreement: float
    detail: float
    fitting_patches: float
    misfit: float
    scatter: float
    last_step: float
    disagreement: float
    deformation: float
    clarity: float
    balance: float
    split: float

    @cached_property
    def terms(self) -> dict[str, float]:
        """The inputs of the two fitted models."""
        logs = {f"log {name}": log(max(getattr(self, name), 0) + floor) for name, floor in FLOORS.items()}
        return {"one": 1.0, **self.measures(), **logs}

    def weigh(self, coefficients: dict[str, float]) -> float:
        return sum(self.terms[name] * weight for name, weight in coefficients.items())

    @property
    def odds(self) -> float:
        return self.weigh(ODDS)

    @property
    def firmness(self) -> float:
        return self.clarity * self.balance

    def widen(self, error_mm: float) -> float:
        return self.spacing_mm * hypot(exp(min(self.weigh(ERROR), 4)), self.sway * self.deformation)


@dataclass(frozen=True)
class Rivals(Finding):
    """Of a search among several poses."""

    lead: float


@dataclass(frozen=True)
class Votes(Finding):
    """Of the network's matches."""

    inliers: float


@dataclass(frozen=True)
class Mirror(Finding):
    """The mirror image of one volume was registered too, in this pair or in an earlier one of the same geometry."""

    mirror_margin: float
    """The odds of the pose, less those of the mirror image's best."""


@dataclass(frozen=True)
class OtherMethod(Finding):
    """The pose is another method's, and the fit is that of the default method's pose."""

    network_gap_mm: float

    def widen(self, error_mm: float) -> float:
        return error_mm + self.network_gap_mm


@dataclass(frozen=True)
class Loop(Finding):
    """The pose is the mean over several pairs of frames."""

    frame_pairs: int
    spread_mm: float

    def widen(self, error_mm: float) -> float:
        return max(error_mm, self.spread_mm)


@dataclass(frozen=True)
class OffPhase(Finding):
    """The frame is at another phase than the one reference volume. The pose is that of the last frame that matched."""

    swing_mm: float
    """How far the probe may have moved since."""

    def widen(self, error_mm: float) -> float:
        return error_mm + self.swing_mm
