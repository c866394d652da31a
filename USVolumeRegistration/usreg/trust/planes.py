"""Findings about live 2D images in a heartbeat. docs/tracking.md explains each measurement.

`python -m benchmarks.calibrate_planes` prints the coefficients.
"""

from dataclasses import dataclass
from functools import cached_property
from math import exp, hypot, log

from usreg.trust.evidence import Fit

ODDS = {"one": -18.86, "detail": 16.08, "log scatter": -6.07}
"""The log odds that the pose is the right one."""
ERROR = {"one": 1.97, "detail": -1.07, "log scatter": 0.47, "log last_step": 0.21}
"""The log of the error in spacings, for 93 likely poses in 100. At 90, a wrong one was trusted."""
LEAST_OVERLAP = 0.3
JUMP = 0.5
"""A pose far from the last one may belong to a wrong phase, until the next frame bears it out."""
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
        return self.spacing_mm * hypot(exp(min(self.weigh(ERROR), 4)), JUMP * self.jump)
