"""Coarse outlines of sectors, which tell from poses alone how much of an image each view shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from usreg.compute.backend import to_array, to_tensor
from usreg.scan.sector import fill_sector
from usreg.scan.working_grid import Scan

CELLS = 20
POINTS = 250


class Outline(NamedTuple):
    inside: np.ndarray
    """(CELLS + 2)³ over the sector's box, with a border that is outside."""
    to_cell: np.ndarray
    """4x4: from the scan's coordinates to (i, j, k) of `inside`."""
    points: np.ndarray
    """(4, n) in the scan's coordinates, spread over the sector."""

    @classmethod
    def of(cls, scan: Scan) -> "Outline":
        start, steps = scan.sector.start, (scan.sector.stop - scan.sector.start) / CELLS
        indices = (start[:, None] + steps[:, None] * (np.arange(CELLS) + 0.5)).astype(int)
        inside = np.pad(to_array(fill_sector(to_tensor(scan.volume.voxels[np.ix_(*indices)] > 0)).byte()) > 0, 1)
        cell_to_voxel = np.diag([*steps[::-1], 1])
        cell_to_voxel[:3, 3] = (start - steps / 2 - 0.5)[::-1]
        to_world, cells = scan.volume.voxel_to_world @ cell_to_voxel, np.argwhere(inside)
        cells = np.random.default_rng(0).permutation(cells)[:POINTS] if len(cells) else np.full((1, 3), CELLS // 2)
        return cls(inside, np.linalg.inv(to_world), to_world @ np.c_[cells[:, ::-1], np.ones(len(cells))].T)


class Outlines:
    """Several, each at its pose."""

    def __init__(self, outlines: Sequence[Outline], to_reference: np.ndarray) -> None:
        self._inside = np.array([outline.inside for outline in outlines])
        self._to_cell = (np.array([outline.to_cell for outline in outlines]) @ np.linalg.inv(to_reference))[:, :3]

    def hold(self, points: np.ndarray) -> np.ndarray:
        """(outlines, n): whether each has each of (4, n) points of the reference's frame inside it."""
        i, j, k = (self._to_cell @ points + 0.5).clip(0, CELLS + 1).astype(int).swapaxes(0, 1)
        return self._inside[np.arange(len(i))[:, None], k, j, i]
