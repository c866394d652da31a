"""Findings about an ultrasound image in a CT. docs/ct.md explains each measurement."""

from dataclasses import dataclass
from typing import NamedTuple

from usreg.trust.evidence import Finding, Fit

LIMIT_MM = 5.0
"""The largest error that counts as right."""


class Bars(NamedTuple):
    """What a trusted pose must reach."""

    score: float
    lead: float
    firmness: float
    error_mm: float
    """What nine simulated results in ten stay under, at a firmness of 1. It falls with the square root."""


VOLUME_BARS = Bars(0.24, 0.06, 1.4, 3.8)
IMAGE_BARS = Bars(0.22, 0.05, 0.68, 3.0)
SLICE_BARS = Bars(0.26, 0.09, 1.15, 2.2)


@dataclass(frozen=True)
class CTFit(Fit):
    bars: Bars
    score: float
    near_rival: float
    far_rival: float
    scatter: float

    @property
    def lead(self) -> float:
        """Over the mean of the best near and far rivals."""
        return self.score - (self.near_rival + (self.far_rival or self.near_rival)) / 2

    @property
    def firmness(self) -> float:
        """The lead for each mm of scatter."""
        return max(self.lead, 1e-3) / (self.scatter + 1e-3)

    def widen(self, error_mm: float) -> float:
        return self.bars.error_mm / self.firmness**0.5


@dataclass(frozen=True)
class Region(Finding):
    """Of the place where the probe was said to be."""

    astray_mm: float


@dataclass(frozen=True)
class Phase(Finding):
    """Whether the ultrasound shows the CT's cardiac phase."""

    known: bool
