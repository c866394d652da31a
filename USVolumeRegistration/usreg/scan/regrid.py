"""A part of a volume, smoothed and at about one spacing along each of its own axes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import CPU, constant, to_floats
from usreg.compute.grids import along_axes, interpolate, resampler, sample
from usreg.errors import InputError
from usreg.volume import Volume

SMOOTHING = 0.5
"""In voxels of the new grid."""


class Grid(NamedTuple):
    values: Tensor
    """(C, D, H, W)"""
    to_world: np.ndarray
    """4x4: (x, y, z) in voxels from the grid's centre, to RAS mm. It may mirror or shear."""

    def at(self, points: Tensor, to_world: Tensor | None = None) -> Tensor:
        """(B, n, 3) world points, or (n, 3) points that (B, 4, 4) poses take there -> (B, C, n), 0 beyond the grid."""
        to_grid = to_floats(np.linalg.inv(self.to_world), points.device)
        where = rigid.apply(to_grid if to_world is None else to_grid @ to_world, points)
        return sample(self.values.expand(len(where), -1, -1, -1, -1), where)

    def under(self, poses: Tensor, points: Tensor) -> Tensor:
        """(B, C, n): the values where (B, 4, 4) poses put (4, n) points. Beyond the grid its border extends."""
        return interpolate(self.values[None], self.to_indices() @ poses @ points)

    def holds(self, points: Tensor, margin: float) -> Tensor:
        """(n,): which of (4, n) world points lie within `margin` voxels of the box of the voxels' centres."""
        half = to_floats((np.array(self.values.shape[:0:-1])[:, None] - 1) / 2, points.device)
        return ((self.to_indices() @ points - half).abs_() <= half + margin).all(0)

    def to_indices(self) -> Tensor:
        """(3, 4): world points to (i, j, k)."""
        return _to_indices(tuple(self.to_world.flat), self.values.shape[1:], self.values.device)

    def cast(self, dtype: torch.dtype = torch.float32) -> "Grid":
        return Grid(self.values.to(dtype), self.to_world)

    def smoothed(self, sigma_mm: float, step: float = 1) -> "Grid":
        """Blurred, keeping one voxel in `step` along each axis."""
        spacing = np.linalg.norm(self.to_world[:3, :3], axis=0)[::-1]
        shape = self.values.shape[1:]
        rows = [_rows(n, step, sigma_mm / mm, self.values.device) for n, mm in zip(shape, spacing, strict=True)]
        return Grid(along_axes(self.values, rows), self.to_world @ np.diag([step, step, step, 1]))


@constant
def _to_indices(to_world: tuple[float, ...], shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Every step of a fit asks for it."""
    matrix = np.linalg.inv(np.reshape(to_world, (4, 4)))[:3]
    matrix[:, 3] += (np.array(shape[::-1]) - 1) / 2
    return to_floats(matrix, device)


def regrid(
    volume: Volume,
    spacing_mm: float,
    device: torch.device = CPU,
    around: np.ndarray | None = None,
    dtype: torch.dtype = torch.float32,
) -> Grid:
    """The volume, or just the box that holds the (n, 3) world points `around`. An axis of one voxel stays so."""
    start, stop = np.zeros(3, int), np.array(volume.voxels.shape[::-1])
    if around is not None:
        indices = np.linalg.solve(volume.voxel_to_world, np.c_[around, np.ones(len(around))].T)[:3]
        start = np.maximum(np.floor(indices.min(1)), 0).astype(int)
        stop = np.minimum(np.ceil(indices.max(1)) + 1, stop).astype(int)
        if (stop <= start).any():
            raise InputError(f"{volume.name}: the region to search lies outside it")
    stride = np.maximum(0.55 * spacing_mm / volume.spacing, 1).astype(int)  # a fine scan is not read in full
    voxels = to_floats(volume.voxels[tuple(map(slice, start[::-1], stop[::-1], stride[::-1]))], device)
    lengths, steps = np.array(voxels.shape[::-1]), spacing_mm / (volume.spacing * stride)
    steps[lengths == 1] = 1
    rows = [_rows(n, step, max(SMOOTHING * step, 0.45), device) for n, step in zip(lengths, steps, strict=True)]
    to_voxel = np.diag([*steps * stride, 1])
    to_voxel[:3, 3] = start + (lengths - 1) / 2 * stride
    return Grid(along_axes(voxels.to(dtype).nan_to_num(0, 0, 0)[None], rows[::-1]), volume.voxel_to_world @ to_voxel)


def _rows(length: int, step: float, sigma: float, device: torch.device) -> Tensor:
    """Each row sums to 1, so that the image does not fade towards its ends."""
    rows = resampler(length, max(int(length / step), 1) if length > 1 else 1, step, sigma, device)
    return rows / rows.sum(1, keepdim=True)
