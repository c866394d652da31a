"""Filtering and sampling on regular grids.

A grid is a tensor (..., D, H, W). Its points are (x, y, z) along (W, H, D), measured from the grid's centre.
Filters are products with banded matrices, which run many times faster than 3D convolutions of one channel.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from usreg.compute.backend import constant, to_floats


def along_axes(grid: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Multiply the axes (D, H, W) by one (out, in) matrix each, in the grid's precision."""
    depth, height, width = (matrix.to(grid.dtype) for matrix in matrices)
    grid = height @ (grid @ width.T)
    return (depth @ grid.flatten(-2)).unflatten(-1, grid.shape[-2:])


def gaussian_rows(centres: np.ndarray, length: int, sigma: float) -> np.ndarray:
    """(len(centres), length) weights. Rows near either end sum to less than 1: beyond it there is nothing."""
    reach = int(4 * sigma) + 2
    distance = (np.arange(length) - centres[:, None]) / sigma
    whole = (np.arange(-reach, reach + 1) - centres[:, None] % 1) / sigma
    weights = np.exp(-0.5 * np.minimum(distance**2, 50)) * (abs(distance) < 4)
    return weights / np.exp(-0.5 * whole**2).sum(1, keepdims=True)


@constant
def resampler(
    length: int,
    count: int,
    step: float,
    sigma: float,
    device: torch.device,
    dtype: torch.dtype = torch.float32,
    offset: float = 0.0,
) -> Tensor:
    """(count, length): Gaussian means `step` voxels apart, centred `offset` voxels past the middle of an axis."""
    centres = (np.arange(count) - (count - 1) / 2) * step + (length - 1) / 2 + offset
    return to_floats(gaussian_rows(centres, length, sigma), device).to(dtype)


def blur(grid: Tensor, sigma: float | Sequence[float], step: int = 1) -> Tensor:
    """Gaussian blur by `sigma` voxels along (D, H, W), keeping one voxel for each `step`³."""
    sigmas = sigma if isinstance(sigma, Sequence) else [sigma] * 3
    sizes = zip(grid.shape[-3:], sigmas, strict=True)
    rows = [resampler(n, n // step, step, width, grid.device, grid.dtype, -(n % step) / 2) for n, width in sizes]
    return along_axes(grid, rows)


@constant
def lattice(shape: tuple[int, ...], step: float, device: torch.device) -> Tensor:
    """(D, H, W, 3): the points of a grid whose voxels are `step` wide. Shared, so not to be written to."""
    axes = [(torch.arange(length, device=device) - (length - 1) / 2) * step for length in shape]
    return torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)


@constant
def _half_extent(shape: tuple[int, ...], step: float, device: torch.device) -> Tensor:
    return to_floats(np.array(shape[::-1]) * step / 2, device)


@constant
def middle_index(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """(3, 1): the (i, j, k) of a grid's centre."""
    return to_floats((np.array(shape[::-1])[:, None] - 1) / 2, device)


def sample(grid: Tensor, points: Tensor, step: float = 1.0, mode: str = "bilinear", beyond: str = "zeros") -> Tensor:
    """(B, C, D, H, W) at (B, n, 3) points -> (B, C, n). `mode` and `beyond` are those of torch's `grid_sample`."""
    where = points / _half_extent(grid.shape[-3:], step, grid.device)
    if grid.shape[2] == 1:
        return grid_sample(grid[:, :, 0], where[:, None, :, :2], mode, beyond, align_corners=False)[:, :, 0]
    return grid_sample(grid, where[:, None, None], mode, beyond, align_corners=False)[:, :, 0, 0]


def interpolate(grid: Tensor, where: Tensor) -> Tensor:
    """(1 or B, C, D, H, W) at (B, 3, n) indices (i, j, k), which it overwrites -> (B, C, n). The border extends.

    On a CPU torch vectorises only its 2D `grid_sample`. So the slices are taken as one tall image, and two lookups
    in it are blended, which is over twice as quick as one lookup in 3D.
    """
    depth, height, width = grid.shape[2:]
    last, scale, shift = _tall_image(depth, height, width, grid.device)
    where = torch.minimum(where.nan_to_num_(0).clamp_(min=0), last, out=where)
    below = where[:, 2].floor()
    where[:, 1].add_(below, alpha=height)
    sides = torch.addcmul(shift, where[:, None, :2], scale).mT
    found = grid_sample(grid.flatten(2, 3).expand(len(where), -1, -1, -1), sides, align_corners=True)
    return found[:, :, 0] if depth == 1 else found[:, :, 0].lerp(found[:, :, 1], (where[:, 2] - below)[:, None])


@constant
def _tall_image(depth: int, height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The last index, and the scale and shifts from (i, row) to `grid_sample`'s places in a slice and in the next."""
    scale = 2 / (np.array([[width], [depth * height]]) - 1)
    shifts = np.array([[[0], [0]], [[0], [height]]][: min(depth, 2)]) * scale - 1
    last = np.array([[width], [height], [depth]]) - 1
    return to_floats(last, device), to_floats(scale, device), to_floats(shifts, device)


def pick(rows: Tensor, indices: Tensor) -> Tensor:
    """(B, n, ...) and (B, ...) indices into n -> the chosen rows of each item of the batch."""
    offsets = torch.arange(0, len(rows) * rows.shape[1], rows.shape[1], device=rows.device)
    flat = (indices.flatten(1) + offsets[:, None]).flatten()
    return rows.flatten(0, 1).index_select(0, flat).view(*indices.shape, *rows.shape[2:])
