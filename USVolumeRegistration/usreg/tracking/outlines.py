"""Coarse outlines of sectors, which tell from poses alone how much of an image each view shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from usreg.compute.backend import to_array, to_tensor
from usreg.errors import InputError
from usreg.scan.probe import find_probe
from usreg.scan.sector import fill_sector
from usreg.scan.working_grid import Scan
from usreg.volume import Volume

CELLS = 20
POINTS = 250
SKETCH_SIDE = 48


@dataclass(frozen=True)
class Outline:
    inside: np.ndarray
    """(CELLS + 2)³ over the sector's box, with a border that is outside."""
    to_cell: np.ndarray
    """4x4: from the scan's coordinates to (i, j, k) of `inside`."""
    points: np.ndarray
    """(4, n) in the scan's coordinates, spread over the sector."""
    sketch: Volume
    """A small copy of the scan, in which to find the probe."""

    @classmethod
    def of(cls, scan: Scan) -> "Outline":
        start, steps = scan.sector.start, (scan.sector.stop - scan.sector.start) / CELLS
        indices = (start[:, None] + steps[:, None] * (np.arange(CELLS) + 0.5)).astype(int)
        inside = np.pad(to_array(fill_sector(to_tensor(scan.volume.voxels[np.ix_(*indices)] > 0)).byte()) > 0, 1)
        cell_to_voxel = np.diag([*steps[::-1], 1])
        cell_to_voxel[:3, 3] = (start - steps / 2 - 0.5)[::-1]
        to_world, cells = scan.volume.voxel_to_world @ cell_to_voxel, np.argwhere(inside)
        cells = np.random.default_rng(0).permutation(cells)[:POINTS] if len(cells) else np.full((1, 3), CELLS // 2)
        points = to_world @ np.c_[cells[:, ::-1], np.ones(len(cells))].T
        return cls(inside, np.linalg.inv(to_world), points, thinned(scan.volume, steps[::-1] * CELLS / SKETCH_SIDE))

    @cached_property
    def probe(self) -> np.ndarray | None:
        """4x4: from the probe's frame to the scan's coordinates. None if the sector has no apex."""
        try:
            return find_probe(self.sketch).to_world
        except InputError:
            return None


def thinned(volume: Volume, strides: np.ndarray) -> Volume:
    """A copy with one voxel in so many, or in 1 if that is more, along (i, j, k)."""
    i, j, k = np.maximum(strides, 1).astype(int).tolist()
    return Volume(volume.voxels[::k, ::j, ::i].copy(), volume.voxel_to_world @ np.diag([i, j, k, 1]), volume.name)


class Outlines:
    """Several, each at its pose."""

    def __init__(self, outlines: Sequence[Outline], to_reference: np.ndarray) -> None:
        self._inside = np.array([outline.inside for outline in outlines])
        self._to_cell = (np.array([outline.to_cell for outline in outlines]) @ np.linalg.inv(to_reference))[:, :3]

    def hold(self, points: np.ndarray) -> np.ndarray:
        """(outlines, n): whether each has each of (4, n) points of the reference's frame inside it."""
        i, j, k = (self._to_cell @ points + 0.5).clip(0, CELLS + 1).astype(int).swapaxes(0, 1)
        return self._inside[np.arange(len(i))[:, None], k, j, i]
