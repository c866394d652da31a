"""Volumes over time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from usreg.volume import Volume


class Index(NamedTuple):
    """What Slicer calls the frames of a file. It plays sequences together only if name, unit and type agree."""

    name: str
    unit: str
    values: tuple[str, ...]
    type: str = "numeric"

    @classmethod
    def of(cls, count: int, times: np.ndarray | None = None) -> "Index":
        if times is None:
            return cls("frame", "", tuple(map(str, range(count))))
        return cls("time", "s", tuple(str(round(float(time), 6)) for time in times))


@dataclass(frozen=True, eq=False)
class Sequence:
    """The volumes of one recording, in order, on one grid."""

    frames: tuple[Volume, ...]
    times: np.ndarray | None
    """Seconds, one for each frame, or None where the file does not say."""
    stated_index: Index | None = None

    @property
    def index(self) -> Index:
        return self.stated_index or Index.of(len(self.frames), self.times)
