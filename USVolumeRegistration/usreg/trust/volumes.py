"""Findings about two ultrasound volumes. docs/method.md explains each measurement.

Lengths are working voxels unless their names say mm. `python -m benchmarks.calibrate` prints the coefficients.
"""

from dataclasses import dataclass
from functools import cached_property
from math import exp, hypot, log

from usreg.trust.evidence import Finding, Fit

ODDS = {
    "one": -23.5,
    "clarity": 11.05,
    "deformation": -5.26,
    "log fitting_patches": 2.55,
    "detail": 33.44,
    "log misfit": -3.74,
    "contradiction": -3.26,
    "log scatter": -2.58,
}
"""The log odds that the pose is the right one."""
ANATOMY = {"one": -0.53, "log breadth": 4.3, "deformation": -2.48, "log broad_pull": -1.89}
"""The log odds that it is anatomy that fits, and not clutter, where the probe seems to be at rest."""
ERROR = {"one": 0.58, "log scatter": 0.8, "log clarity": -1.48, "log broad_pull": 0.28}
"""The log of the error that noise gives the pose."""
FURTHER_ERRORS = {"deformation": 1.67, "unseen_deformation": 4.22, "clutter_pull": 1.77}
"""These join it in a sum of squares. The patches lie where the edges are, so the sector deforms more than they do."""
FLOORS = {"misfit": 0.05, "scatter": 0.05, "clarity": 0.05, "fitting_patches": 1.0, "breadth": 0.05, "broad_pull": 0.1}
"""Added before a logarithm is taken."""
LEAST_ANATOMY = 1.5
NESTED = 0.85
"""From this overlap on, the probe may be at rest."""


@dataclass(frozen=True)
class VolumeFit(Fit):
    spacing_mm: float
    detail: float
    fitting_patches: float
    misfit: float
    scatter: float
    last_step: float
    disagreement: float
    deformation: float
    clarity: float
    balance: float
    breadth: float
    broad_pull: float
    contradiction: float
    changed: float
    copied: float

    @cached_property
    def terms(self) -> dict[str, float]:
        """The inputs of the fitted models."""
        logs = {f"log {name}": log(max(getattr(self, name), 0) + floor) for name, floor in FLOORS.items()}
        clutter_pull = self.broad_pull / (max(self.breadth, 0) + 0.2) if self.overlap > NESTED else 0.0
        return {
            "one": 1.0,
            "clutter_pull": clutter_pull,
            "unseen_deformation": self.deformation * (1 - self.overlap),
            **self.measures(),
            **logs,
        }

    def weigh(self, coefficients: dict[str, float]) -> float:
        return sum(self.terms[name] * weight for name, weight in coefficients.items())

    @property
    def odds(self) -> float:
        return self.weigh(ODDS)

    @property
    def firmness(self) -> float:
        return self.clarity * self.balance

    @property
    def deformation_mm(self) -> float:
        """Over the sector."""
        return FURTHER_ERRORS["deformation"] * self.deformation * self.spacing_mm

    @property
    def may_be_clutter(self) -> bool:
        """Clutter fits only where one sector lies in the other, as when the probe has not moved."""
        return self.overlap > NESTED and self.weigh(ANATOMY) < LEAST_ANATOMY

    def widen(self, error_mm: float) -> float:
        further = (weight * self.terms[name] for name, weight in FURTHER_ERRORS.items())
        return self.spacing_mm * hypot(exp(min(self.weigh(ERROR), 4)), *further)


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
class Heartbeat(Finding):
    """The reference is a heartbeat, and the pose is that at the frame's own phase."""

    phase_error_mm: float
    """How far the pose could be from that at the true phase."""
    reference_drift_mm: float
    """How far the probe moved while the reference was recorded."""

    def widen(self, error_mm: float) -> float:
        return hypot(error_mm, self.phase_error_mm) + self.reference_drift_mm


@dataclass(frozen=True)
class Loop(Finding):
    """The pose is the mean over several pairs of frames."""

    frame_pairs: int
    stray_frames: int
    """Frames that were examined, and do not show the anatomy near this pose."""
    spread_mm: float

    def widen(self, error_mm: float) -> float:
        return max(error_mm, self.spread_mm)


@dataclass(frozen=True)
class OffPhase(Finding):
    """The reference is one volume, and the frame may show another phase, at which the heart has swung by itself."""

    swing_mm: float
    """The largest swing that goes with the frame's deformation."""

    def widen(self, error_mm: float) -> float:
        return hypot(error_mm, self.swing_mm)


@dataclass(frozen=True)
class Mapped(Finding):
    """The fit is to a view other than the reference, and the pose passes through that view's."""

    view_error_mm: float
    leverage: float
    """How many times as far an error of the fit moves the reference's sector as it moves the view's."""

    def widen(self, error_mm: float) -> float:
        return hypot(self.leverage * error_mm, self.view_error_mm)
