"""Live 2D images on a working grid, in the frame of the probe."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import threshold

from usreg.compute.backend import to_array, to_floats, to_tensor
from usreg.compute.grids import resampler
from usreg.errors import InputError
from usreg.scan.echoes import as_echo, as_grey_plane
from usreg.scan.probe import find_probe
from usreg.scan.sector import fill_sector
from usreg.scan.working_grid import RMS_GREY
from usreg.volume import Volume

SIDE = 8
"""Points along a patch. Patches overlap by half."""
MOST_POINTS = 128
"""Along a side of the grid."""
SMOOTHING = 0.9
"""In grid points. It leaves the image as sharp as a view is once it has been interpolated."""
WHOLE = 0.9
"""The share of a grid point's pixels that must lie in the sector."""


@dataclass(frozen=True)
class Fan:
    """What stays the same from image to image, for as long as the depth and zoom do."""

    sector: np.ndarray
    """[row, column]: 1 inside it, and 0 on whatever else a screen shows."""
    to_probe: np.ndarray
    """4x4: from the image's coordinates to the probe's frame, in whose xz plane it lies."""
    rows: tuple[Tensor, Tensor]
    """From the image's rows, and from its columns, to those of the grid."""
    points: Tensor
    """(3, H, W) in the probe's frame."""
    steps: np.ndarray
    """(3, 3), as columns: from a point to the next in its row, to the next in its column, and as far out of plane."""
    tissue: np.ndarray
    """(4, n) in the probe's frame, spread over the sector."""

    @classmethod
    def of(cls, image: Volume, spacing_mm: float, device: torch.device) -> "Fan":
        echo = as_echo(image)
        probe, sector = find_probe(echo), to_array(fill_sector(to_tensor(echo.voxels > 0)).byte())[0]
        spans = [np.flatnonzero(sector.any(axis))[[0, -1]] for axis in (1, 0)]
        pixel_mm = echo.spacing[1::-1]
        spacing_mm = max(spacing_mm, *(np.ptp(spans, axis=1) * pixel_mm / MOST_POINTS))
        rows, places = [], []
        for length, (first, last), step in zip(sector.shape, spans, (spacing_mm / pixel_mm).tolist(), strict=True):
            count, middle = max(round((last - first) / step / (SIDE // 2)), 2) * (SIDE // 2), (first + last) / 2
            sigma = max(SMOOTHING * step, 0.5)
            rows.append(resampler(length, count, step, sigma, device, offset=float(middle - (length - 1) / 2)))
            places.append(middle + step * (np.arange(count) - (count - 1) / 2))
        to_probe = np.linalg.inv(probe.to_world)
        (j, i), pixel_to_probe = np.meshgrid(*places, indexing="ij"), to_probe @ echo.voxel_to_world
        points = np.tensordot(pixel_to_probe[:3], [i, j, 0 * i, 0 * i + 1], 1)
        steps = pixel_to_probe[:3, :3] / echo.spacing * spacing_mm
        tissue = np.vstack([probe.tissue[:250].T, np.ones(len(probe.tissue[:250]))])
        return cls(sector, to_probe, (rows[0], rows[1]), to_floats(points, device), steps, tissue)


class Plane(NamedTuple):
    fan: Fan
    grey: Tensor
    """(H, W), NaN outside the sector."""

    @classmethod
    def of(cls, image: Volume, fan: Fan) -> "Plane":
        pixels = to_tensor(as_grey_plane(image).voxels * fan.sector, fan.points.device)
        inside = fill_sector(pixels > 0)  # the sector may have narrowed since
        total, coverage = fan.rows[0] @ torch.cat([pixels.float(), inside.float()]) @ fan.rows[1].T
        grey = total / threshold(coverage, WHOLE, torch.nan)
        if not (level := float(grey.square().nanmean().sqrt())) > 0:
            raise InputError(f"{image.name}: its sector is empty")
        return cls(fan, grey * (RMS_GREY / level))
