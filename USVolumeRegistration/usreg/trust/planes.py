"""Findings about live 2D images in a heartbeat. docs/tracking.md explains each measurement.

`python -m benchmarks.calibrate_planes` prints the coefficients.
"""

from dataclasses import dataclass
from functools import cached_property
from math import exp, hypot, log

from usreg.trust.evidence import Fit

ODDS = {"one": -19.24, "detail": 10.66, "log scatter": -8.39}
"""The log odds that the pose is the right one."""
ERROR = {"one": 2.99, "detail": -0.57, "log scatter": 0.86, "log last_step": 0.48}
"""The log of the error in spacings, for 95 likely poses in 100. At 90, wrong ones were trusted."""
LEAST_OVERLAP = 0.3
JUMP = 0.5
"""A pose far from the last one may belong to a wrong phase, until the next frame bears it out."""
FADING = 0.92
"""What pulled the last pose off is mostly still there, so this share of its error is the least for the next."""
FLOORS = {"scatter": 0.01, "last_step": 0.1}
"""Added before a logarithm is taken."""


@dataclass(frozen=True)
class PlaneFit(Fit):
    """Lengths are in steps of the image's working grid, which are `spacing_mm` long."""

    spacing_mm: float
    weakest_plane: float
    detail: float
    scatter: float
    last_step: float
    jump: float
    earlier_error_mm: float
    """That of the fit to the image before, from whose pose this one started."""

    @cached_property
    def terms(self) -> dict[str, float]:
        """The inputs of the fitted models."""
        logs = {f"log {name}": log(max(getattr(self, name), 0) + floor) for name, floor in FLOORS.items()}
        return {"one": 1.0, **self.measures(), **logs}

    def weigh(self, coefficients: dict[str, float]) -> float:
        return sum(self.terms[name] * weight for name, weight in coefficients.items())

    @property
    def odds(self) -> float:
        return self.weigh(ODDS)

    def widen(self, error_mm: float) -> float:
        own = self.spacing_mm * hypot(exp(min(self.weigh(ERROR), 4)), JUMP * self.jump)
        return max(own, FADING * self.earlier_error_mm)
