"""Images that each state a position, sorted into volumes: one, or the phases of a heartbeat."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from usreg.errors import InputError
from usreg.files.dicom.geometry import Image
from usreg.files.itk_bridge import affine_from_grid
from usreg.files.sequence import Index

_SAME_PLACE_MM = 0.01
_TOLERANCE = 0.1  # of the distance between slices


class Stack(NamedTuple):
    volumes: list[list[Image]]
    voxel_to_world: np.ndarray
    times: np.ndarray | None
    phases: Index | None


def stack(images: list[Image], name: str) -> Stack:
    """`images` are parallel, and in the order in which they are numbered. Gantry tilt is kept."""
    direction = images[0].direction.copy()
    heights = np.array([image.position for image in images]) @ direction[:, 2]
    ordered = np.sort(heights)
    starts = ordered[np.diff(ordered, prepend=-np.inf) > _SAME_PLACE_MM]
    slices: list[list[Image]] = [[] for _ in starts]
    for image, k in zip(images, np.searchsorted(starts, heights, side="right") - 1, strict=True):
        slices[k].append(image)
    volumes, times, index = _by_clock(slices) or (_by_number(slices, name), None, None)

    positions = np.array([[image.position for image in volume] for volume in volumes])
    first, last = positions[0, [0, -1]]
    if len(slices) > 1:
        direction[:, 2] = (last - first) / (len(slices) - 1)
    if np.abs(positions - np.linspace(first, last, len(slices))).max() > _TOLERANCE * np.linalg.norm(direction[:, 2]):
        raise InputError(f"{name}: the slices are not evenly spaced; some may be missing")
    return Stack(volumes, affine_from_grid((*(images[0].in_plane or (1, 1)), 1), first, direction), times, index)


def _by_clock(slices: list[list[Image]]) -> tuple[list[list[Image]], np.ndarray | None, Index | None] | None:
    """By the first clock on which every slice has the same moments. A repeated image is dropped."""
    for unit in slices[0][0].moments:
        if all(unit in image.moments for images in slices for image in images):
            timed = [{image.moments[unit]: image for image in images[::-1]} for images in slices]
            if len(timed[0]) > 1 and all(at.keys() == timed[0].keys() for at in timed):
                moments = sorted(timed[0])
                times = {"s": np.array(moments), "ms": np.array(moments) / 1000}.get(unit)
                index = Index("phase", "%", tuple(f"{moment:g}" for moment in moments)) if unit == "%" else None
                return [[at[moment] for at in timed] for moment in moments], times, index
    return None


def _by_number(slices: list[list[Image]], name: str) -> list[list[Image]]:
    """With no common clock, the first image of each slice is taken for the first phase, and so on."""
    if len({image.dataset.get("SeriesInstanceUID") for images in slices for image in images}) > 1:
        raise several_series(name)
    count = Counter(map(len, slices)).most_common(1)[0][0]
    if count > 1 and any(len(images) != count for images in slices):
        raise InputError(f"{name}: its {count} phases do not have the same slices; some may be missing")
    slices = [sorted(images, key=lambda image: list(image.moments.values())) for images in slices]
    return [[images[n] for images in slices] for n in range(count)]


def several_series(name: str) -> InputError:
    return InputError(f"{name}: the folder holds more than one series or recording; put one in a folder of its own")
