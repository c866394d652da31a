"""Findings about live 2D images in a heartbeat. docs/tracking.md explains each measurement.

`python -m benchmarks.calibrate_tracking` prints the coefficients.
"""

from dataclasses import dataclass
from math import hypot, log

from usreg.trust.evidence import Fit

ODDS = {"one": -19.24, "detail": 10.66, "log scatter": -8.39}
"""The log odds that the pose is the right one."""
ERROR = {"factor": 2.2}
"""From `spread_mm` to an error that, with the view's, 985 tracked images in 1,000 stay within."""
YOUTH = 0.3
"""This share of a first image's spread allows for errors that last, which count only as the course goes on."""
LEAST_OVERLAP = 0.3


@dataclass(frozen=True)
class PlaneFit(Fit):
    """Lengths are in steps of the image's working grid, which are `spacing_mm` long, unless their names say mm."""

    spacing_mm: float
    weakest_plane: float
    detail: float
    scatter: float
    last_step: float
    spread_mm: float
    """How uncertain the pose is, from this fit and those before it on the probe's course."""
    lag_mm: float
    """How far this fit lies from the course. Either may be the wrong one."""
    images: float
    """How many the course has had, of those that still count."""

    @property
    def terms(self) -> dict[str, float]:
        """The inputs of the odds."""
        return {"one": 1.0, "detail": self.detail, "log scatter": log(max(self.scatter, 0) + 0.01)}

    @property
    def odds(self) -> float:
        return sum(self.terms[name] * weight for name, weight in ODDS.items())

    def widen(self, error_mm: float) -> float:
        return self.error_by(**ERROR)

    def error_by(self, factor: float) -> float:
        return hypot(factor * self.spread_mm * (1 - YOUTH / self.images), self.lag_mm, self.last_step * self.spacing_mm)
