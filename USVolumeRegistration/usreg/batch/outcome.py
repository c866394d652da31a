"""What became of one row."""

from dataclasses import dataclass, field

from usreg.batch.pairs import Row
from usreg.ct.landmarks import Landmarks
from usreg.result import Registration

STATUSES = ("failed", "not trusted", "trusted")
"""In the order in which they need a person's attention."""


@dataclass(frozen=True)
class Outcome:
    """A result, or the error that prevented one. Of a tracked sequence, `result` is that of one frame."""

    pair: Row
    result: Registration | None = None
    error: str = ""
    lost: str = ""
    """How many frames of a tracked sequence were lost, and why."""
    frames: dict[str, int] = field(default_factory=dict)
    """Counts and numbers of frames, by their columns."""
    files: tuple[str, ...] = ()
    """The names of those that were written, the transform's first."""
    landmarks: Landmarks | None = None
    pictures: list[str] = field(default_factory=list)
    """As data URLs."""
    no_picture: str = ""
    """Why one is missing."""
    resumed: bool = False

    @property
    def status(self) -> str:
        return (
            "failed" if self.result is None else "trusted" if self.result.trusted and not self.lost else "not trusted"
        )

    @property
    def reason(self) -> str:
        return self.error if self.result is None else self.lost or self.result.reason

    @property
    def landmark_errors(self) -> dict[str, float]:
        """By their columns. Empty without landmarks."""
        return self.landmarks.figures(self.result) if self.result and self.landmarks else {}
