"""Findings about two ultrasound volumes. docs/method.md explains each measurement.

Lengths are working voxels unless their names say mm. `python -m benchmarks.calibrate` prints the coefficients.
"""

from dataclasses import dataclass
from functools import cached_property
from math import exp, hypot, log

from usreg.trust.evidence import Finding, Fit

ODDS = {
    "one": -22.23,
    "clarity": 10.96,
    "deformation": -4.61,
    "log fitting_patches": 2.31,
    "detail": 38.64,
    "log misfit": -4.88,
    "contradiction": -4.54,
    "log scatter": -1.05,
}
"""The log odds that the pose is the right one."""
ANATOMY = {
    "one": 42.46,
    "log breadth": 1.59,
    "deformation": -5.79,
    "log broad_pull": -2.62,
    "blobs": -27.28,
    "detail": -31.06,
    "overlap": -35.47,
}
"""The log odds that it is anatomy that fits, and not clutter, where the probe seems to be at rest."""
ERROR = {"one": 1.16, "log scatter": 1.3, "log clarity": -0.7, "changed": 1.07, "doubt": 0.08, "weak_direction": 1.74}
"""The log of the error that noise gives the pose."""
FURTHER_ERRORS = {"deformation": 1.78, "unseen_deformation": 2.37, "clutter_pull": 1.94}
"""These join it in a sum of squares. The patches lie where the edges are, so the sector deforms more than they do."""
FLOORS = {"misfit": 0.05, "scatter": 0.05, "clarity": 0.05, "fitting_patches": 1.0, "breadth": 0.05, "broad_pull": 0.3}
"""Added before a logarithm is taken."""
LEAST_ANATOMY = 1.0
LEAST_WALLS, CLEAR_WALLS = 0.485, 0.53
"""Haze is made of blobs and measures under the first. Anatomy is made of walls, and mostly measures over the second."""
NESTED = 0.85
"""From this overlap on, the probe may be at rest."""
LEARNED = {"factor": 0.62}
"""From the root of a pair's error to that of a fit to a learned view. `benchmarks.calibrate_tracking` prints it."""
BEND = 1.5
"""A wrong speed of sound misjudges the way between two sectors by up to this many times its own share."""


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
    walls: float
    contradiction: float
    changed: float
    copied: float

    @cached_property
    def terms(self) -> dict[str, float]:
        """The inputs of the fitted models."""
        logs = {f"log {name}": log(max(getattr(self, name), 0) + floor) for name, floor in FLOORS.items()}
        near_rest = min(max(1 - (NESTED - self.overlap) / 0.15, 0), 1)  # clutter and devices pull on a pose nearby
        terms = {
            "one": 1.0,
            "clutter_pull": near_rest * self.broad_pull / (min(max(self.breadth, 0), 1.4) + 0.2),
            "blobs": max(CLEAR_WALLS - self.walls, 0),
            "weak_direction": max(0.3 - self.balance, 0),
            "unseen_deformation": self.deformation * (1 - self.overlap),
            **self.measures(),
            **logs,
        }
        odds = sum(terms[name] * weight for name, weight in ODDS.items())
        return terms | {"doubt": min(max(6 - odds, 0), 6)}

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
        return self.is_clutter_by(ANATOMY)

    def is_clutter_by(self, anatomy: dict[str, float]) -> bool:
        """Clutter fits only where one sector lies in the other, as when the probe has not moved."""
        return self.overlap > NESTED and (self.walls < LEAST_WALLS or self.weigh(anatomy) < LEAST_ANATOMY)

    def widen(self, error_mm: float) -> float:
        further = (weight * self.terms[name] for name, weight in FURTHER_ERRORS.items())
        return self.spacing_mm * hypot(exp(min(self.weigh(ERROR), 4)), *further)


@dataclass(frozen=True)
class LearnedFit(VolumeFit):
    """To a learned view. It is fitted without shadows and devices, so the signs of those tell less of its error."""

    def widen(self, error_mm: float) -> float:
        return self.error_by(**LEARNED)

    def error_by(self, factor: float) -> float:
        return self.spacing_mm * factor * (super().widen(0) / self.spacing_mm) ** 0.5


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
    """The fit is to a view of a map, and the pose passes through that view's."""

    view_error_mm: float
    leverage: float
    """How many times as far an error of the fit moves the reference's sector as it moves the view's."""
    travel_mm: float
    """From the middle of the view's sector to that of the image."""
    sound_error: float
    """The share by which the speed of sound may differ from the scanner's."""

    def widen(self, error_mm: float) -> float:
        return hypot(self.leverage * error_mm, self.view_error_mm, BEND * self.sound_error * self.travel_mm)


@dataclass(frozen=True)
class OtherView(Finding):
    """The volume was found in a second view of the map too."""

    view_gap_mm: float

    def widen(self, error_mm: float) -> float:
        return hypot(error_mm, self.view_gap_mm)
