"""Finding the field of view in raw voxels, which are zero outside it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import constant, to_array, to_tensor
from usreg.compute.settings import plain_torch
from usreg.compute.threads import half_the_cores
from usreg.errors import InputError
from usreg.volume import Volume

SURVEY_SIDE = 28


def fill_sector(echo: Tensor) -> Tensor:
    """(D, H, W) bool, true where there is signal -> the sector.

    A sector is convex, so a voxel with signal on both sides of it along any axis is inside: black blood stays in.
    """
    marks, gaps = echo.view(torch.uint8), []
    for axis in range(3):
        # How far each voxel lies beyond the last signal of its row, seen from either end. Comparisons would be slower,
        # and so would a maximum along any axis but the first.
        ramps = _ramps(echo.shape[axis], max(echo.shape) < 255, echo.device)
        ends = (marks.movedim(axis, 0).contiguous() * ramps).amax(1, keepdim=True)
        gaps.append(torch.bitwise_or(*torch.maximum(ramps, ends).sub_(ends)).movedim(0, axis).contiguous())
    gap = torch.minimum(torch.minimum(gaps[0], gaps[1]), gaps[2]).clamp_(max=1)
    return gap.to(torch.uint8).bitwise_xor_(1).view(torch.bool)


@constant
def _ramps(length: int, short: bool, device: torch.device) -> Tensor:
    rising = torch.arange(1, length + 1, dtype=torch.uint8 if short else torch.int16, device=device)
    return torch.stack([rising, rising.flip(0)])[..., None, None]


def erode(mask: Tensor) -> Tensor:
    """Drop the outermost voxels of a (D, H, W) mask, except where it meets the edge of the array."""
    core = mask.clone()
    for axis, length in enumerate(mask.shape):
        core.narrow(axis, 1, length - 1).logical_and_(mask.narrow(axis, 0, length - 1))
        core.narrow(axis, 0, length - 1).logical_and_(mask.narrow(axis, 1, length - 1))
    return core


@dataclass(frozen=True)
class Survey:
    """Where the sector lies and how bright it is, from a sparse sample. Indices are (k, j, i)."""

    start: np.ndarray
    stop: np.ndarray
    centre: np.ndarray
    cubic_mm: float
    rms_grey: float


@plain_torch()
@half_the_cores()
def survey(volume: Volume) -> Survey:
    """It keeps to the search's threads: any more would spin on for milliseconds, on the cores that the search needs."""
    start, stop = np.zeros(3, int), np.array(volume.voxels.shape)
    for _ in range(3):  # a sector that fills little of its array is looked at again, more closely
        stride = np.maximum((stop - start) // SURVEY_SIDE, 1)
        first = start + (stop - start - 1) % stride // 2
        voxels = volume.voxels[tuple(map(slice, first, stop, stride))].astype(np.float32)
        inside = to_array(fill_sector(to_tensor(voxels > 0)).to(torch.uint8))
        counts = [inside.sum(others, dtype=np.int32) for others in ((1, 2), (0, 2), (0, 1))]
        total = counts[0].sum()
        if total == 0:
            raise InputError(f"{volume.name}: almost every voxel is zero, so there is no ultrasound sector")
        low, high = np.array([np.flatnonzero(count)[[0, -1]] for count in counts]).T
        searched = stop - start
        start, stop = np.maximum(first + (low - 1) * stride + 1, start), np.minimum(first + (high + 1) * stride, stop)
        if (2 * (stop - start) > searched).all():
            break
    centre = first + stride * np.array([count @ np.arange(len(count)) for count in counts]) / total
    cubic_mm = total * stride.prod() * abs(np.linalg.det(volume.voxel_to_world))
    return Survey(start, stop, centre, float(cubic_mm), float(np.sqrt(np.square(voxels, dtype=float).sum() / total)))
