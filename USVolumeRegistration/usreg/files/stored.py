"""What every format's reader hands back."""

from dataclasses import dataclass

import numpy as np

from usreg.errors import InputError
from usreg.files.itk_bridge import is_grey_as_colour
from usreg.files.sequence import Index

DAMAGED = "the file is truncated or damaged"


@dataclass(frozen=True, eq=False)
class Stored:
    """The contents of an image file."""

    frames: np.ndarray
    """[frame, k, j, i]."""
    voxel_to_world: np.ndarray
    times: np.ndarray | None = None
    """Seconds."""
    missing: str = ""
    """Set if the file states no spacing, to words that say so. The matrix then holds 1 mm in its place."""
    index: Index | None = None
    """Set where Slicer numbers the frames otherwise than by `times`."""


def grey_from_colour(channels: np.ndarray, name: str) -> np.ndarray:
    """The one grey image that RGB or RGBA `channels` (first axis) hold."""
    if not is_grey_as_colour(channels):
        raise InputError(f"{name}: it is in colour (Doppler, or a screen capture); export the grey B-mode volume")
    return channels[0]
