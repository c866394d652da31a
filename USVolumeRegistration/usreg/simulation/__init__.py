"""Simulated transesophageal echo with a known answer, for the demo, tests, benchmarks and training."""

from dataclasses import dataclass

import numpy as np
import torch

from usreg.compute import rigid
from usreg.compute.backend import to_array, to_floats
from usreg.compute.grids import lattice
from usreg.simulation.heart import Heart
from usreg.simulation.poses import behind_left_atrium, probe_move
from usreg.simulation.scanner import Scanner
from usreg.volume import Volume

__all__ = ["Heart", "Pair", "Scanner", "SimulatedPair", "mean_error_mm", "probe_movement"]


def sector_points(fixed: Volume) -> np.ndarray:
    """(4, n): homogeneous world points, spread evenly over the sector."""
    stride = max(max(fixed.voxels.shape) // 32, 1)
    k, j, i = np.nonzero(fixed.voxels[::stride, ::stride, ::stride] > 0)
    return fixed.voxel_to_world @ np.stack([i * stride, j * stride, k * stride, np.ones_like(i)])


def mean_error_mm(fixed: Volume, found: np.ndarray, truth: np.ndarray) -> float:
    """The mean distance, over the fixed sector, between where two moving-to-fixed matrices put the same tissue."""
    points = sector_points(fixed)
    return float(np.linalg.norm((np.linalg.inv(found) - np.linalg.inv(truth)) @ points, axis=0).mean())


@dataclass(frozen=True)
class Pair:
    """Two volumes and the true motion between them."""

    fixed: Volume
    moving: Volume
    moving_to_fixed: np.ndarray

    def error_mm(self, found: np.ndarray) -> float:
        return mean_error_mm(self.fixed, found, self.moving_to_fixed)


@dataclass(frozen=True)
class SimulatedPair(Pair):
    heart: Heart
    fixed_to_heart: np.ndarray

    def ct(self, size: int = 112, spacing_mm: float = 1.6) -> Volume:
        """A contrast CT of the same heart in Hounsfield units, aligned with the fixed volume."""
        centre = np.array([0, 0, 55.0])
        points = lattice((size,) * 3, spacing_mm, torch.device("cpu")).view(-1, 3) + to_floats(centre)
        units = self.heart.hounsfield(rigid.apply(to_floats(self.fixed_to_heart), points))
        units += 12 * torch.randn(units.shape, generator=torch.Generator().manual_seed(self.heart.seed))
        voxel_to_world = np.diag([spacing_mm] * 3 + [1.0])
        voxel_to_world[:3, 3] = centre - (size - 1) / 2 * spacing_mm
        return Volume(to_array(units.view(size, size, size).round().short()), voxel_to_world)


def probe_movement(
    seed: int = 0,
    size: int = 128,
    degrees: float = 25.0,
    shift_mm: float = 10.0,
    scanners: tuple[Scanner, Scanner] = (Scanner(), Scanner()),
) -> SimulatedPair:
    """One heart, scanned before and after the probe turns by `degrees` and slides by `shift_mm`."""
    rng = np.random.default_rng([seed, 2])
    heart, before, move = Heart(seed), behind_left_atrium(rng), probe_move(rng, degrees, shift_mm)
    fixed = scanners[0].scan(heart, before, size, 2 * seed)
    moving = scanners[1].scan(heart, before @ move, size, 2 * seed + 1)
    return SimulatedPair(fixed, moving, move, heart, before)
