"""Findings about an ultrasound image in a CT. docs/ct.md explains each measurement."""

from dataclasses import dataclass
from math import hypot
from typing import NamedTuple

from usreg.trust.evidence import Evidence, Finding, Fit

LIMIT_MM = 5.0
"""The largest error that counts as right."""
SURE_GAIN = 0.15
"""A deformation that improves the score by this share counts in full. A lesser gain is partly a fit to noise."""
MARGIN = 1.3
"""A few steps find only a part of a deformation, or of the way to another frame's pose."""
LEAST_ENHANCED = 0.08
MOST_SCALE, MOST_STRETCH = 0.06, 0.07
"""About twice what the speed of sound varies by between tissues."""


class Bars(NamedTuple):
    """What a trusted pose must reach, or stay under. `python -m benchmarks.ct_calibrate` fits them."""

    score: float
    lead: float
    firmness: float
    deformation_gain: float
    lone_bending: float | None
    lone_firmness: float | None
    """The `bending_gain` and firmness with which one image shows the CT's phase. None where it cannot show it."""
    beat_bending: float
    """The `bending_gain` of the best frame of a heartbeat."""
    beat_change: float
    beat_comeback: float
    """The `phase_change` and `comeback` that make frames a heartbeat."""
    wander_mm: float
    drift_mm: float
    worst_frame: float
    error_mm: float
    """The expected error at a firmness of 1. It falls with the square root."""


VOLUME_BARS = Bars(
    score=0.2, lead=0.0546, firmness=1.21, deformation_gain=0.136, lone_bending=0.0594, lone_firmness=2.7,
    beat_bending=0.12, beat_change=0.1, beat_comeback=0.12, wander_mm=4.78, drift_mm=4.17, worst_frame=0.4,
    error_mm=3.9,
)  # fmt: skip
IMAGE_BARS = Bars(
    score=0.268, lead=0.0567, firmness=0.617, deformation_gain=0.224, lone_bending=None, lone_firmness=None,
    beat_bending=0.102, beat_change=0.36, beat_comeback=0.372, wander_mm=6.41, drift_mm=7.63, worst_frame=0.306,
    error_mm=2.76,
)  # fmt: skip
UNGUIDED_IMAGE_BARS = IMAGE_BARS._replace(lead=0.075)
"""All around the heart there are far more planes to fit by chance. In a wrong CT, their lead has reached 0.055."""
SLICE_BARS = Bars(
    score=0.187, lead=0.0564, firmness=1.25, deformation_gain=0.178, lone_bending=None, lone_firmness=None,
    beat_bending=0.137, beat_change=0.298, beat_comeback=0.192, wander_mm=3.29, drift_mm=4.55, worst_frame=0.172,
    error_mm=2.36,
)  # fmt: skip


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


def fit_of(evidence: Evidence) -> CTFit:
    assert isinstance(evidence.fit, CTFit)
    return evidence.fit


@dataclass(frozen=True)
class Region(Finding):
    """Of the place where the probe was said to be."""

    astray_mm: float


@dataclass(frozen=True)
class SecondPlane(Finding):
    """Of the plane of a biplane view that the pose was not sought with."""

    plane_score: float
    plane_gap_mm: float
    """How far either plane's own best pose is from the result."""

    def widen(self, error_mm: float) -> float:
        return max(error_mm, self.plane_gap_mm)


@dataclass(frozen=True)
class Deformation(Finding):
    """The smooth change of the ultrasound that fits the CT better than any rigid motion does."""

    scale: float
    """The size of the anatomy in the CT, over its size in the ultrasound."""
    stretch: float
    """The largest change of length in any direction: 0.1 is 10%."""
    deformation_mm: float
    """The mean distance that it moves the sector."""
    deformation_gain: float
    bending_gain: float
    """The share by which it improves the score: of the rigid pose, and of that pose at the best scale."""

    @property
    def support(self) -> float:
        """How much of it the image bears out, 0 to 1."""
        return min(max(self.deformation_gain / SURE_GAIN, 0), 1)

    @property
    def sure_stretch(self) -> float:
        return self.stretch * self.support

    def widen(self, error_mm: float) -> float:
        return hypot(error_mm, MARGIN * self.deformation_mm * self.support)


@dataclass(frozen=True)
class Beat(Finding):
    """Of the frames of a loop or a gated CT."""

    phase_change: float
    """How much the two least alike differ, 0 to about 1."""
    comeback: float
    """The share by which their fit at the pose both rises and falls."""
    phase_spread_mm: float
    """How far from the result lie the poses of the frames that fit about as well."""

    def widen(self, error_mm: float) -> float:
        return max(error_mm, MARGIN * self.phase_spread_mm)


@dataclass(frozen=True)
class Phase(Finding):
    stated: bool
    """Whether the caller says that the ultrasound shows the CT's cardiac phase."""

    def is_known(self, evidence: Evidence) -> bool:
        """Stated, or shown by a volume that needs no bending, or found in a whole heartbeat."""
        fit, bars, found = fit_of(evidence), fit_of(evidence).bars, evidence.further
        bending = next((part.bending_gain for part in found if isinstance(part, Deformation)), float("inf"))
        beats = (part for part in found if isinstance(part, Beat))
        whole = any(beat.phase_change >= bars.beat_change and beat.comeback >= bars.beat_comeback for beat in beats)
        if self.stated or (whole and bending <= bars.beat_bending):
            return True
        if bars.lone_bending is None or bars.lone_firmness is None:
            return False
        return bending <= bars.lone_bending and fit.firmness >= bars.lone_firmness


@dataclass(frozen=True)
class Contrast(Finding):
    """Of a 2D image whose phase must be found. Only the chambers' walls tell a wrong frame from a wrong plane."""

    enhanced: float
    """The share of the sector in which the CT has contrast."""


@dataclass(frozen=True)
class Stillness(Finding):
    """Of the probe during a loop, from each frame's own pose."""

    wander_mm: float
    """Their mean distance from the result."""
    drift_mm: float
    """Their steady motion from the first frame to the last."""
    worst_frame: float
    """The lowest score, as a share of the highest. It is near 0 after a jump too far to follow."""

    def widen(self, error_mm: float) -> float:
        return hypot(error_mm, self.drift_mm / 3)
