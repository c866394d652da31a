"""Correspondences between two volumes, from the network's descriptors."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from usreg.compute.backend import constant, fast_dtype
from usreg.compute.grids import lattice, pick

CELL = 4
"""Working voxels between descriptors."""
TEMPERATURE = 0.06
"""A neighbour whose likeness is lower by this much counts 1/e as much in placing a match between cells."""
LEAST_SALIENCE = -50
"""No cell inside the sector is less salient than this, and every cell outside it is far less."""


class Features(NamedTuple):
    descriptors: Tensor
    """(B, cells, 32), zero outside the sector."""
    salience: Tensor
    """(B, D, H, W): the logit that a cell will be matched rightly, and far below zero outside the sector."""


class Matches(NamedTuple):
    fixed: Tensor
    moving: Tensor
    """(n, 3) points of the two working grids."""


def match(features: Features, queries: int, keep: int) -> Matches:
    """Look for each volume's `queries` most salient cells in the other, and `keep` the likest matches. B is 2."""
    descriptors, salience = features.descriptors.to(fast_dtype(features.salience.device)), features.salience
    shape, device = salience.shape[1:], salience.device
    cells = lattice(shape, CELL, device).view(-1, 3)
    asked = salience.flatten(1).topk(min(queries, len(cells)))
    likeness = pick(descriptors, asked.indices) @ descriptors.flip(0).mT  # (2, queries, cells) cosines

    around = _neighbours(shape, device)[_argmax_by_slices(_as_ordered_integers(likeness), shape[0])]
    nearby = likeness.gather(2, around).float()
    found = _soft_argmax(nearby, cells[around])

    quality = (nearby.amax(-1) - _penalty_outside(asked.values)).flatten()
    best = quality.topk(min(keep, len(quality))).indices
    origins = cells[asked.indices]
    fixed, moving = torch.cat([origins[0], found[1]]), torch.cat([found[0], origins[1]])
    return Matches(fixed[best], moving[best])


def _as_ordered_integers(floats: Tensor) -> Tensor:
    """The same bits, read as integers, which a CPU compares faster.

    Positive floats keep their order and stay above the negative ones. The order among negative floats is reversed,
    which does no harm here: a cell that is unlike every other has no match.
    """
    return floats.view(torch.int16 if floats.element_size() == 2 else torch.int32)


def _argmax_by_slices(values: Tensor, slices: int) -> Tensor:
    """`values.argmax(-1)` of (B, n, cells), whose last axis divides into `slices` equal parts.

    torch's argmax is many times slower than its amax. So amax finds the best part, and argmax searches only that.
    """
    parts = values.unflatten(2, (slices, -1))
    part = parts.amax(-1).argmax(-1)
    within = pick(parts.flatten(0, 1), part.view(-1, 1)).argmax(-1).view_as(part)
    return part * parts.shape[-1] + within


def _soft_argmax(likeness: Tensor, points: Tensor) -> Tensor:
    """(B, n, 3): the mean of (B, n, k, 3) points, weighted towards the likest. It falls between cells."""
    return ((likeness / TEMPERATURE).softmax(-1)[:, :, None] @ points)[:, :, 0]


def _penalty_outside(salience: Tensor) -> Tensor:
    """0 for a cell inside the sector, and more than any difference of likeness for one outside it.

    Cells outside are asked for when the sector has fewer cells than there are queries. They are ranked last and not
    removed, because a tensor whose size depends on the data makes the host wait for a GPU.
    """
    return (LEAST_SALIENCE - salience).clamp(min=0)


@constant
def _neighbours(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """(cells, 27): the indices of each cell and of those around it. At the grid's faces, the outermost repeat."""
    index = torch.arange(shape[0] * shape[1] * shape[2], dtype=torch.float32).view(1, *shape)
    windows = pad(index, (1,) * 6, mode="replicate")[0].unfold(0, 3, 1).unfold(1, 3, 1).unfold(2, 3, 1)
    return windows.reshape(-1, 27).long().to(device)
