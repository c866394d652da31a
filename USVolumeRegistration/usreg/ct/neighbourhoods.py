"""Local sums over fields (..., T, W, D) that lie along the ultrasound's rays."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_floats
from usreg.compute.grids import gaussian_rows

CELL = 1.6
"""The distance between windows, in standard deviations of one."""


class Neighbourhoods:
    """Overlapping Gaussian windows that add up to 1 at every sample.

    `spread(gather(field))` stands in for a blur. Whatever is computed between the two is computed once for each
    window, and there are dozens of times fewer windows than samples.
    """

    def __init__(self, like: Tensor, gaps_mm: dict[int, float], reach_mm: float) -> None:
        """`gaps_mm` is the distance between samples along each axis of the (T, W, D) field that has more than one."""
        self._windows = [
            (axis, windows(like.shape[axis], round(max(reach_mm / gap, 0.7), 1), like.device))
            for axis, gap in gaps_mm.items()
        ]

    def gather(self, fields: Tensor) -> Tensor:
        """The weighted sum in each window."""
        for axis, matrix in self._windows[::-1]:
            fields = along(fields, axis, matrix)
        return fields

    def spread(self, cells: Tensor) -> Tensor:
        """At each sample, the weighted mean of the values of its windows."""
        for axis, matrix in self._windows:
            cells = along(cells, axis, matrix.T)
        return cells


@lru_cache(maxsize=512)
def windows(length: int, sigma: float, device: torch.device) -> Tensor:
    """(length, cells): the windows along one axis."""
    cells = min(max(round(length / (CELL * sigma)), 1), length)
    rows = gaussian_rows((np.arange(cells) + 0.5) * length / cells - 0.5, length, sigma)
    return to_floats((rows / rows.sum(0)).T, device)


def along(fields: Tensor, axis: int, matrix: Tensor) -> Tensor:
    """Multiply one axis of (..., T, W, D) by an (in, out) matrix, in a way that copies nothing to transpose it."""
    if axis == 2:
        return fields @ matrix
    return matrix.T @ fields if axis == 1 else (matrix.T @ fields.flatten(-2)).unflatten(-1, fields.shape[-2:])
