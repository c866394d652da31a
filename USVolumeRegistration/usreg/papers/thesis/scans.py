"""A volume as the thesis's network sees it: filtered, darkened, and no finer than a patch's voxels."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import to_floats, to_tensor
from usreg.compute.grids import along_axes, resampler, sample
from usreg.scan.filters import filter_and_darken
from usreg.scan.sector import fill_sector, survey
from usreg.volume import Volume

PATCH_MM = 128 * 0.7
FITTED = (0.6, 0.85)
"""The least and the most that a fitted patch is wide, in sides of a cube as large as the sector."""
SAMPLES = 3.0
"""Along each axis, at least this many of a fine volume's voxels are filtered for one voxel of a patch."""


@dataclass(frozen=True)
class PatchSize:
    side: int
    """In voxels."""
    fitted: bool
    """Whether a patch may cover other than PATCH_MM, to suit the sector."""
    passes: int = 1
    """How often patches are cut and the network is applied. The thesis does so once."""


class Filtered(NamedTuple):
    image: Tensor
    """(2, D, H, W) uint8: grey level times coverage, and coverage, the share of a voxel inside the sector."""
    grid_to_world: np.ndarray
    """From voxels, counted from the centre, to RAS mm."""
    patch_mm: float

    def at(self, to_world: np.ndarray, points: Tensor) -> Tensor:
        """(B, 4, 4) and (n, 3) -> (B, 2, n): both channels, from 0 to 1, where each matrix puts the points."""
        places = rigid.apply(to_floats(np.linalg.inv(self.grid_to_world) @ to_world, points.device), points)
        values = sample(self.image[None].float(), places.view(1, -1, 3))
        return values.view(2, len(to_world), -1).transpose(0, 1) / 255


def filter_volume(volume: Volume, filter: str, size: PatchSize, device: torch.device) -> Filtered:
    """`volume` comes from `as_ultrasound`. Its sector is taken before the transfer function blackens the blood."""
    patch_mm = PATCH_MM
    if size.fitted:
        patch_mm = float(np.clip(PATCH_MM, *np.array(FITTED) * survey(volume).cubic_mm ** (1 / 3)))
    volume = thinned(volume, patch_mm / size.side / SAMPLES)
    voxels = to_tensor(volume.voxels, device)
    inside = fill_sector(voxels > 0)
    grey = voxels if voxels.dtype == torch.uint8 else voxels * (255 / voxels.max())
    grey = filter_and_darken(grey[None], inside[None], volume.spacing, filter)[0]

    shape = np.array(volume.voxels.shape)
    steps = np.maximum(patch_mm / size.side / volume.spacing[::-1], 1)
    axes = zip(shape.tolist(), steps.tolist(), strict=True)
    matrices = [resampler(n, ceil(n / step), step, max(0.45 * step, 0.3), device) for n, step in axes]
    image = torch.stack([along_axes(channel, matrices) for channel in (grey * inside, 255.0 * inside)])
    grid_to_voxel = np.diag([*steps[::-1], 1])
    grid_to_voxel[:3, 3] = (shape[::-1] - 1) / 2
    return Filtered(image.round_().clamp_(0, 255).byte(), volume.voxel_to_world @ grid_to_voxel, patch_mm)


def thinned(volume: Volume, spacing_mm: float) -> Volume:
    """Every n-th voxel, at most `spacing_mm` apart. Unlike a mean, that leaves the filters the speckle they expect."""
    x, y, z = np.maximum(spacing_mm // volume.spacing, 1).astype(int).tolist()
    voxels = np.ascontiguousarray(volume.voxels[::z, ::y, ::x])
    return Volume(voxels, volume.voxel_to_world @ np.diag([x, y, z, 1]), volume.name)
