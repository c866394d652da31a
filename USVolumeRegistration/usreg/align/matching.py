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
    """Look for each volume's most salient patches in the other, and keep the closest matches. B is 2."""
    descriptors, salience = features.descriptors.to(fast_dtype(features.salience.device)), features.salience
    shape, device = salience.shape[1:], salience.device
    cells = lattice(shape, CELL, device).view(-1, 3)
    asked = salience.flatten(1).topk(min(queries, len(cells)))
    likeness = pick(descriptors, asked.indices) @ descriptors.flip(0).mT

    # argmax is many times slower than amax, so it is only run within the best row of the grid.
    # Positive floats sort as their bits do, and integers are compared faster.
    rows = likeness.view(torch.int16 if likeness.element_size() == 2 else torch.int32).unflatten(2, (shape[0], -1))
    row = rows.amax(-1).argmax(-1)
    column = pick(rows.flatten(0, 1), row.view(-1, 1)).view(2, -1, rows.shape[-1]).argmax(-1)
    around = _neighbours(shape, device)[row * rows.shape[-1] + column]
    nearby = likeness.gather(2, around).float()
    closest = nearby.amax(-1)
    found = ((nearby / TEMPERATURE).softmax(-1)[:, :, None] @ cells[around])[:, :, 0]

    quality = (closest + asked.values.clamp(max=-50).add(50)).flatten()
    best = quality.topk(min(keep, len(quality))).indices
    origins = cells[asked.indices]
    fixed, moving = torch.cat([origins[0], found[1]]), torch.cat([found[0], origins[1]])
    return Matches(fixed[best], moving[best])


@constant
def _neighbours(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """(cells, 27) indices."""
    index = torch.arange(shape[0] * shape[1] * shape[2], dtype=torch.float32).view(1, *shape)
    windows = pad(index, (1,) * 6, mode="replicate")[0].unfold(0, 3, 1).unfold(1, 3, 1).unfold(2, 3, 1)
    return windows.reshape(-1, 27).long().to(device)
