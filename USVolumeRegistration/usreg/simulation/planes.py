"""2D images, as volumes one voxel thick that lie in the xz plane of the probe's frame."""

from dataclasses import replace

import numpy as np
import torch

from usreg.compute import rigid
from usreg.compute.backend import CPU, to_array, to_floats
from usreg.compute.grids import lattice
from usreg.simulation.ct_anatomy import CTAnatomy
from usreg.simulation.scanner import Scanner
from usreg.simulation.tissue import Anatomy
from usreg.volume import Volume


def scan_plane(scanner: Scanner, anatomy: Anatomy, probe_to_body: np.ndarray, size: int, seed: int) -> Volume:
    """A uint8 image with `size` pixels on its longer side. Three sheets of rays give the slice its thickness."""
    thin = replace(scanner, thickness_deg=3 * scanner.beam_deg, rays=(3, 96, 224))
    extent = scanner.depth_mm * np.array([1, 2 * np.sin(np.radians(scanner.width_deg / 2))])
    spacing = extent.max() / size
    height, width = np.round(extent / spacing).astype(int).tolist()
    points, voxel_to_world = _plane(height, width, spacing, scanner.depth_mm / 2)
    grey = thin.convert(thin.echoes(anatomy, probe_to_body, seed), points)
    return Volume(to_array(grey.nan_to_num_(0).round_().byte()), voxel_to_world)


def cut_plane(anatomy: CTAnatomy, probe_to_body: np.ndarray, size: int = 192, spacing_mm: float = 1.0) -> Volume:
    """The CT in the probe's image plane, in Hounsfield units, with the probe a sixth of the way down."""
    points, voxel_to_world = _plane(size, size, spacing_mm, size * spacing_mm / 3)
    units = anatomy.hounsfield(rigid.apply(to_floats(probe_to_body), points.view(-1, 3)))
    return Volume(to_array(units.view(1, size, size).round().short()), voxel_to_world)


def _plane(height: int, width: int, spacing: float, centre_mm: float) -> tuple[torch.Tensor, np.ndarray]:
    """(1, height, width, 3) points around a depth of `centre_mm`, and their voxel_to_world."""
    points = lattice((height, 1, width), spacing, CPU).transpose(0, 1) + torch.tensor([0, 0, centre_mm]).float()
    voxel_to_world = np.eye(4)
    voxel_to_world[:3, :3] = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) * spacing
    voxel_to_world[:3, 3] = -(width - 1) / 2 * spacing, 0, centre_mm - (height - 1) / 2 * spacing
    return points.contiguous(), voxel_to_world
