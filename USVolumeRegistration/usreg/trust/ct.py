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
LEAST_SWING = 0.15
"""Even at the CT's phase a frame gains a little by deforming, however small the beat's swing."""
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
    beat_leftover: float
    """The `Beat.leftover` of a whole heartbeat."""
    beat_change: float
    beat_comeback: float
    """The `phase_change` and `comeback` that make frames a heartbeat."""
    wander_mm: float
    drift_mm: float
    worst_frame: float
    recurrence: float
    error_mm: float
    """The expected error at a firmness of 1. It falls with the square root."""


VOLUME_BARS = Bars(
    score=0.184, lead=0.0473, firmness=1.07, deformation_gain=0.167, lone_bending=0.0612, lone_firmness=1.19,
    beat_leftover=0.351, beat_change=0.0995, beat_comeback=0.0869, wander_mm=3.68, drift_mm=3.93, worst_frame=0.254,
    recurrence=0.672, error_mm=3.35,
)  # fmt: skip
IMAGE_BARS = Bars(
    score=0.196, lead=0.0643, firmness=0.774, deformation_gain=0.301, lone_bending=None, lone_firmness=None,
    beat_leftover=0.603, beat_change=0.246, beat_comeback=0.198, wander_mm=4.9, drift_mm=11.9, worst_frame=0.201,
    recurrence=0.505, error_mm=3.25,
)  # fmt: skip
SLICE_BARS = Bars(
    score=0.15, lead=0.0653, firmness=1.14, deformation_gain=0.172, lone_bending=None, lone_firmness=None,
    beat_leftover=1.07, beat_change=0.174, beat_comeback=0.151, wander_mm=5.81, drift_mm=9.41, worst_frame=0.116,
    recurrence=0.63, error_mm=2.1,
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
    """The share by which their fit at the pose both rises and falls. It counts less if the best is at an end."""
    phase_spread_mm: float
    """How far from the result lie the poses of the frames that fit about as well."""

    def leftover(self, deformation: Deformation) -> float:
        """What the best frame still gains by deforming, against the swing of the fit over the frames.

        Frames that only come near to the CT's phase swing less, and leave more.
        """
        return deformation.deformation_gain / (self.comeback + LEAST_SWING)

    def widen(self, error_mm: float) -> float:
        return max(error_mm, MARGIN * self.phase_spread_mm)


@dataclass(frozen=True)
class Phase(Finding):
    stated: bool
    """Whether the caller says that the ultrasound shows the CT's cardiac phase."""

    def is_known(self, evidence: Evidence) -> bool:
        """Stated, or found in a whole heartbeat, or shown by a still volume that needs no bending."""
        fit, bars = fit_of(evidence), fit_of(evidence).bars
        deformation = next((part for part in evidence.further if isinstance(part, Deformation)), None)
        if self.stated or deformation is None:
            return self.stated
        for beat in evidence.further:
            if isinstance(beat, Beat) and beat.phase_change >= bars.beat_change:
                return beat.comeback >= bars.beat_comeback and beat.leftover(deformation) <= bars.beat_leftover
        if bars.lone_bending is None or bars.lone_firmness is None:
            return False
        return deformation.bending_gain <= bars.lone_bending and fit.firmness >= bars.lone_firmness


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
    recurrence: float
    """How nearly an early frame comes back late in the loop, 0 to 1."""

    def widen(self, error_mm: float) -> float:
        """The beat itself can seem a drift, so it counts half where the frames recur."""
        return hypot(error_mm, self.drift_mm * (1 - self.recurrence / 2) / 3)
