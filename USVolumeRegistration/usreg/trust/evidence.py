"""What is known about a pose. A field has no default, so a measurement cannot be left out."""

from dataclasses import dataclass, field, fields, replace
from math import isfinite
from typing import NamedTuple


@dataclass(frozen=True)
class Finding:
    """One group of measurements. `rules.RULES` says what each kind must show."""

    def measures(self) -> dict[str, float]:
        """Its numbers by name, without its flags and texts."""
        values = ((part.name, getattr(self, part.name)) for part in fields(self))
        return {name: float(value) for name, value in values if not isinstance(value, bool | str | tuple)}

    def widen(self, error_mm: float) -> float:
        """The expected error, given that of the findings before this one."""
        return error_mm


@dataclass(frozen=True)
class Fit(Finding):
    """How two images agree at the pose."""

    overlap: float
    similarity: float
    similarity_before: float


@dataclass(frozen=True)
class Unusable(Fit):
    """A live image that could not be compared at all."""

    cause: str


class Frames(NamedTuple):
    """Which frames were compared, from 0. A half lies midway between two frames."""

    frame: float | None = None
    """Of a reference heartbeat, or of the longer of two recordings."""
    other_frame: float | None = None
    us_frame: int | None = None
    ct_frame: int | None = None


@dataclass(frozen=True)
class Evidence:
    fit: Fit
    limit_mm: float
    """The largest error that counts as right."""
    further: tuple[Finding, ...] = ()
    frames: Frames = field(default_factory=Frames)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.fit, *self.further

    def adding(self, *findings: Finding) -> "Evidence":
        return replace(self, further=(*self.further, *findings))

    def at(self, **frames: float | None) -> "Evidence":
        return replace(self, frames=self.frames._replace(**frames))  # type: ignore[arg-type]

    def signs(self) -> dict[str, float]:
        """Every number that could be measured, by name: what `Registration.signs` shows."""
        values = {name: value for finding in self.findings for name, value in finding.measures().items()}
        values |= {name: number for name, number in self.frames._asdict().items() if number is not None}
        return {name: value for name, value in values.items() if isfinite(value)}
