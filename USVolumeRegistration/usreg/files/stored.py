"""What every format's reader hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from usreg.errors import InputError
from usreg.files.itk_bridge import is_grey_as_colour
from usreg.files.screen import cut_to_sector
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
    keys: Mapping[str, str] = field(default_factory=dict)
    """The free fields of the header, where PLUS and Slicer's segmentations describe themselves."""
    in_pixels: bool = False
    """As in `Sequence`."""


def grey_from_colour(frames: np.ndarray, name: str) -> np.ndarray:
    """[frame, k, j, i, RGB or RGBA] -> [frame, k, j, i]. A 2D image in colour is a picture of a scanner's screen."""
    if is_grey_as_colour(np.moveaxis(frames, -1, 0)):
        return frames[..., 0]
    if frames.shape[1] == 1 and frames.shape[-1] in (3, 4):
        return cut_to_sector(frames[:, 0], name)[:, None]
    raise InputError(f"{name}: it is in colour (Doppler, or a screen capture); export the grey B-mode volume")


def as_grey_frames(values: np.ndarray, name: str) -> np.ndarray:
    """[frame, k, j, i, component] -> [frame, k, j, i], where nothing says whether components are colours or frames."""
    count, slices, *_, components = values.shape
    if components == 1:
        return values[..., 0]
    if count > 1 or (slices == 1 and components in (3, 4)) or is_grey_as_colour(np.moveaxis(values, -1, 0)):
        return grey_from_colour(values, name)
    return np.moveaxis(values[0], -1, 0)
