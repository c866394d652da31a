"""The ultrasound along its rays, as tensors (T, W, D): across the thickness, across the width, and in depth."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_floats
from usreg.compute.grids import gaussian_rows
from usreg.scan.probe import Probe, ray_directions
from usreg.scan.regrid import Grid, regrid
from usreg.volume import Volume

DENSE_2D, DENSE_3D = (1, 112, 128), (44, 44, 80)


class Rays(NamedTuple):
    directions: Tensor
    """(T, W, 3), in the probe's frame."""
    depths: Tensor
    """(D,), mm."""
    grey: Tensor
    inside: Tensor
    """1 in the sector, and 0 outside it, where `grey` is 0 too."""

    @property
    def points(self) -> Tensor:
        return self.directions[:, :, None] * self.depths[:, None]

    @property
    def step_mm(self) -> float:
        return float(self.depths[1] - self.depths[0])


def dense_rays(volume: Volume, probe: Probe, device: torch.device) -> Rays:
    """Close enough together to lose nothing that a CT could show. The grey levels have an RMS of 1."""
    shape = DENSE_2D if probe.flat else DENSE_3D
    directions, depths = _geometry(probe, shape, device)
    points, pose = (directions[:, :, None] * depths[:, None]).view(-1, 3), to_floats(probe.to_world[None], device)
    image = regrid(volume, probe.far_mm / shape[2], device)
    grey, in_array = Grid(torch.cat([image.values, torch.ones_like(image.values)]), image.to_world).at(points, pose)[0]
    echoes = Grid(probe.outline.values.to(device), probe.outline.to_world).at(points, pose).view(shape)
    # A ray with an echo anywhere is inside at every depth: black blood and black shadows are things seen.
    inside = ((in_array.view(shape) > 0.9) & ((echoes > 0.9).sum(-1, keepdim=True) > 3)).float()
    grey = (grey / in_array.clamp(min=0.5)).view(shape) * inside
    return Rays(directions, depths, grey / (grey.square().sum() / inside.sum().clamp(min=1) + 1e-12).sqrt(), inside)


def coarser(dense: Rays, probe: Probe, shape: tuple[int, int, int], sigma_mm: float) -> Rays:
    """Fewer rays and samples, blurred by `sigma_mm` in every direction."""
    device = dense.grey.device
    directions, depths = _geometry(probe, shape, device)
    centres = [(np.arange(n) + 0.5) * m / n - 0.5 for n, m in zip(shape, dense.grey.shape, strict=True)]
    rows = to_floats(gaussian_rows(centres[2], len(dense.depths), max(sigma_mm / dense.step_mm, 0.5)), device)
    fields = (torch.stack([dense.grey, dense.inside]) @ rows.T).permute(0, 3, 1, 2)

    def across(axis: int, half_angle: float) -> Tensor:
        """(D, out, in): the same blur spans more rays near the apex."""
        count = dense.grey.shape[axis]
        gaps = torch.arange(count, device=device) - to_floats(centres[axis], device)[:, None]
        apart_mm = (2 * half_angle / count * depths).clamp(max=2 * sigma_mm)
        return (gaps.square() * (-0.5 * (apart_mm / sigma_mm) ** 2)[:, None, None]).clamp_(min=-20).softmax(-1)

    if not probe.flat:
        fields = across(0, probe.half_thickness) @ fields
    grey, cover = torch.einsum("cdtw,dow->ctod", fields, across(1, probe.half_width))
    inside = (cover > 0.5).float()
    return Rays(directions, depths, (grey / cover.clamp(min=0.1) * inside).contiguous(), inside.contiguous())


def _geometry(probe: Probe, shape: tuple[int, int, int], device: torch.device) -> tuple[Tensor, Tensor]:
    across, along, deep = ((torch.arange(n, device=device) + 0.5) / n for n in shape)
    directions = ray_directions((2 * across - 1) * probe.half_thickness, (2 * along - 1) * probe.half_width)
    return directions, probe.near_mm + deep * (probe.far_mm - probe.near_mm)
