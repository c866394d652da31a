"""Filtering and sampling on regular grids.

A grid is a tensor (..., D, H, W). Its points are (x, y, z) along (W, H, D), measured from the grid's centre.
Filters are products with banded matrices, which run many times faster than 3D convolutions of one channel.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from usreg.backend import constant, to_floats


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
def _blur_matrix(length: int, sigma: float, step: int, device: torch.device) -> Tensor:
    return to_floats(gaussian_rows(np.arange(length // step) * step + (step - 1) / 2, length, sigma), device)


def blur(grid: Tensor, sigma: float | Sequence[float], step: int = 1) -> Tensor:
    """Gaussian blur by `sigma` voxels along (D, H, W), keeping one voxel for each `step`³."""
    sigmas = sigma if isinstance(sigma, Sequence) else [sigma] * 3
    sizes = zip(grid.shape[-3:], sigmas, strict=True)
    return along_axes(grid, [_blur_matrix(length, width, step, grid.device) for length, width in sizes])


@constant
def lattice(shape: tuple[int, ...], step: float, device: torch.device) -> Tensor:
    """(D, H, W, 3): the points of a grid whose voxels are `step` wide. Shared, so not to be written to."""
    axes = [(torch.arange(length, device=device) - (length - 1) / 2) * step for length in shape]
    return torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)


@constant
def half_extent(shape: tuple[int, ...], step: float, device: torch.device) -> Tensor:
    return to_floats(np.array(shape[::-1]) * step / 2, device)


def sample(grid: Tensor, points: Tensor, step: float = 1.0, mode: str = "bilinear", beyond: str = "zeros") -> Tensor:
    """(B, C, D, H, W) at (B, n, 3) points -> (B, C, n). `mode` and `beyond` are those of torch's `grid_sample`."""
    where = points / half_extent(grid.shape[-3:], step, grid.device)
    return torch.nn.functional.grid_sample(grid, where[:, None, None], mode, beyond, align_corners=False)[:, :, 0, 0]


def pick(rows: Tensor, indices: Tensor) -> Tensor:
    """(B, n, ...) and (B, ...) indices into n -> the chosen rows of each item of the batch."""
    offsets = torch.arange(0, len(rows) * rows.shape[1], rows.shape[1], device=rows.device)
    flat = (indices.flatten(1) + offsets[:, None]).flatten()
    return rows.flatten(0, 1).index_select(0, flat).view(*indices.shape, *rows.shape[2:])
