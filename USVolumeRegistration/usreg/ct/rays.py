"""The ultrasound along its rays, as tensors (T, W, D): across the thickness, across the width, and in depth."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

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


class DenseRays:
    """Reads the frames of one loop along rays close enough together to lose nothing that a CT could show."""

    def __init__(self, probe: Probe, device: torch.device) -> None:
        self._probe, self._shape = probe, DENSE_2D if probe.flat else DENSE_3D
        self._directions, self._depths = _geometry(probe, self._shape, device)
        points = (self._directions[:, :, None] * self._depths[:, None]).view(-1, 3)
        self._points, self._pose = pad(points.T, (0, 0, 0, 1), value=1.0), to_floats(probe.to_world[None], device)
        outline = Grid(probe.outline.values.to(device), probe.outline.to_world)
        # A ray with an echo anywhere is inside at every depth: black blood and black shadows are things seen.
        self._seen = (outline.at(points, self._pose).view(self._shape) > 0.9).sum(-1, keepdim=True) > 3
        self._inside: Tensor | None = None

    @property
    def gaps_mm(self) -> dict[int, float]:
        """Between the samples of a 2D image, along its two axes, at half its depth."""
        probe, (_, rays, samples) = self._probe, self._shape
        return {1: probe.half_width * probe.far_mm / rays, 2: (probe.far_mm - probe.near_mm) / samples}

    def of(self, frame: Volume) -> Rays:
        """The grey levels have an RMS of 1."""
        image = regrid(frame, self._probe.far_mm / self._shape[2], self._points.device)
        if self._inside is None:
            self._inside = (image.holds(self._pose[0] @ self._points, 0.1).view(self._shape) & self._seen).float()
        grey = image.under(self._pose, self._points).view(self._shape) * self._inside
        grey /= (grey.square().sum() / self._inside.sum().clamp(min=1) + 1e-12).sqrt()
        return Rays(self._directions, self._depths, grey, self._inside)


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
