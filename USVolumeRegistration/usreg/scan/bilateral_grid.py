"""The bilateral filter as a blurred histogram over space and grey level (a bilateral grid)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import constant, fast_dtype, to_floats
from usreg.compute.grids import along_axes, blur

SIGMA_RANGE = 40.0
SIGMA_DOMAIN_MM = 3.5
_VOTES = 64  # each voxel shares whole votes between two levels: integer sums do not depend on their order
_SLAB_VOXELS, _GPU_SLAB_VOXELS = 400_000, 30_000_000


def bilateral_filter(grey: Tensor, inside: Tensor, sigmas: Sequence[float], sigma_range: float = SIGMA_RANGE) -> Tensor:
    """(B, D, H, W) grey levels of 255 and their mask -> float32, zero outside. `sigmas` are voxels along (D, H, W)."""
    cells = [int(np.clip(sigma / 1.2, 1, 32)) for sigma in sigmas]
    # Where cells are single voxels, each level costs a whole volume, so fewer are used.
    levels = int(np.ceil(255 / ((0.8 if max(cells) == 1 else 0.55) * sigma_range))) + 1
    batch, depth, height, width = grey.shape
    thickness = max(1, (_GPU_SLAB_VOXELS if grey.is_cuda else _SLAB_VOXELS) // (batch * height * width))
    slabs = [slice(start, start + thickness) for start in range(0, depth, thickness)]

    shape = [-(-length // cell) for length, cell in zip(grey.shape[1:], cells, strict=True)]
    k, j, i = (torch.arange(n, device=grey.device) // cell for n, cell in zip(grey.shape[1:], cells, strict=True))
    level_stride = int(np.prod(shape))
    votes = torch.zeros(batch, levels * level_stride, dtype=torch.int32, device=grey.device)
    for slab in slabs:
        lower, upper_share = _between_levels(grey[:, slab], levels)
        where = (
            lower * level_stride + (k[slab, None, None] * (shape[1] * shape[2]) + (j[:, None] * shape[2] + i))
        ).flatten(1)
        counted = inside[:, slab].flatten(1)
        upper = (upper_share * _VOTES + 0.5).int().flatten(1)
        votes.scatter_add_(1, where, (_VOTES - upper) * counted)
        votes[:, level_stride:].scatter_add_(1, where, upper * counted)

    # Sorting into cells and interpolating between them blur too, so the Gaussian is narrower by that much.
    widths = [max((s / c) ** 2 - (c > 1) / 4, 0.01) ** 0.5 for s, c in zip(sigmas, cells, strict=True)]
    histogram = blur(votes.view(batch, levels, *shape).to(fast_dtype(grey.device)), widths).flatten(2).float()
    total, weight = (_range_kernel(levels, sigma_range, grey.device) @ histogram).chunk(2, 1)
    means = (total / weight.clamp(min=1e-6)).view(batch, levels, *shape)

    result = torch.empty(grey.shape, device=grey.device)
    for slab in slabs:
        local = means[:, :, slab] if max(cells) == 1 else _enlarge(means, grey.shape[1:], cells, slab)
        lower, upper_share = _between_levels(grey[:, None, slab], levels)
        value = torch.lerp(local.gather(1, lower), local[:, 1:].gather(1, lower), upper_share)
        torch.mul(value[:, 0], inside[:, slab], out=result[:, slab])
    return result


def _between_levels(grey: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    position = (grey * ((levels - 1) / 255)).clamp_(0, levels - 1.0001)
    return position.long(), position.frac()


@constant
def _range_kernel(levels: int, sigma: float, device: torch.device) -> Tensor:
    """(2 × levels, levels): a histogram to its weighted sum of grey levels, and its weight, seen from each level."""
    grey = np.linspace(0, 255, levels)
    weights = np.exp(-0.5 * np.minimum((grey - grey[:, None]) ** 2 / sigma**2, 50))
    return to_floats(np.vstack([weights * grey, weights]), device)


def _enlarge(means: Tensor, shape: Sequence[int], cells: Sequence[int], slab: slice) -> Tensor:
    """Interpolate from cells to the voxels of one slab."""
    depth, height, width = (_linear_rows(n, cell, means.device) for n, cell in zip(shape, cells, strict=True))
    near = slice(max(slab.start // cells[0] - 1, 0), slab.stop // cells[0] + 2)
    return along_axes(means[:, :, near], [depth[slab, near], height, width])


@constant
def _linear_rows(length: int, cell: int, device: torch.device) -> Tensor:
    count = -(-length // cell)
    position = np.clip((np.arange(length) + 0.5) / cell - 0.5, 0, count - 1)
    return to_floats(np.maximum(1 - abs(position[:, None] - np.arange(count)), 0), device)
