"""Volumes over time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from usreg.errors import InputError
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

    def numbers(self) -> np.ndarray | None:
        """The values, or None if they are text."""
        try:
            numbers = np.array(self.values, dtype=np.float64)
        except ValueError:
            return None
        return numbers if np.isfinite(numbers).all() else None


@dataclass(frozen=True, eq=False)
class Sequence:
    """The volumes of one recording, in order, on one grid."""

    frames: tuple[Volume, ...]
    times: np.ndarray | None
    """Seconds, one for each frame, or None where the file does not say."""
    stated_index: Index | None = None
    in_pixels: bool = False
    """Whether the spacing of 1 is a placeholder, as PLUS writes it. Such frames can be read, but not registered."""

    def calibrated(self) -> "Sequence":
        """Itself, if its lengths are millimetres."""
        if self.in_pixels:
            what = "2D frames" if len(self.frames[0].voxels) == 1 else "volumes"
            name = self.frames[0].name.removesuffix(", frame 0")
            raise ask_for_spacing(name, f"it is a PLUS sequence of {what} whose spacing of 1 is a placeholder")
        return self

    @property
    def index(self) -> Index:
        return self.stated_index or Index.of(len(self.frames), self.times)


def ask_for_spacing(name: str, cause: str) -> InputError:
    return InputError(
        f"{name}: {cause}; give the spacing in mm with --spacing (in Python, usreg.read_sequence(path, spacing=...))"
    )
