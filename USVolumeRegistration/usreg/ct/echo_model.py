"""What a CT says about the echoes along a ray.

It says where materials begin and end, not how bright a scanner shows them. So the model is a few terms, each an
image of one material or one kind of boundary, and their weights are fitted to the ultrasound at hand.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from usreg.backend import to_floats
from usreg.ct.regrid import Grid

RAMPS = ((-200, -700), (20, -60), (75, 170), (170, 320))
"""Hounsfield units over which each material rises from 0 to 1: air, fat, faint contrast and strong contrast."""
CORE_MM = 3.0
"""Soft tissue this far from any fat or air is likely to be blood, even if it has no contrast."""
ENHANCED = (0.12, -0.3, -0.25, -0.12, 0.6, 0.1, 1.0, 0.15)
UNENHANCED = (-0.1, -0.15, -0.1, -0.5, 0.6, 0.1, 0.5, 0.15)
"""Typical weights, where contrast marks the blood and where it does not: of fat, faint contrast, strong contrast, the
core, all tissue, its afterglow, the pleura, and other boundaries."""
AIR_LOSS = 0.6
"""Nepers for each mm of air."""
WINDOW_MM = 10.0
"""Air this close to the probe casts no shadow: the probe displaces the esophagus's own."""


def materials(ct: Grid) -> Grid:
    """Hounsfield units -> five channels from 0 to 1: those of RAMPS, then the core."""
    start, end = to_floats(np.array(RAMPS).T, ct.values.device)[..., None, None, None]
    shares = (ct.values - start).div_(end - start).clamp_(0, 1)
    core = Grid(shares[1:2], ct.to_world).smoothed(CORE_MM).values.mul_(-4).add_(1).clamp_(min=0)
    return Grid(torch.cat([shares, core]), ct.to_world)


def typical_mixture(found: Grid, typical: Tensor) -> Grid:
    """Two channels, air and the typical echo of the rest, for stages that fit no weights."""
    return Grid(torch.stack([found.values[0], torch.tensordot(typical[:4], found.values[1:], 1)]), found.to_world)


def _shadowed(air: Tensor, depths: Tensor, step_mm: float) -> tuple[Tensor, Tensor]:
    """(..., D) -> the share of sound that reaches each sample, and its logarithm."""
    loss = _running_sum(len(depths), air.device) * ((depths[:, None] > WINDOW_MM) * (-AIR_LOSS * step_mm))
    level = (air - 0.15).clamp_(min=0) @ loss
    return level.clamp(min=-20).exp_(), level


def terms(sampled: Tensor, depths: Tensor, step_mm: float, sigma_mm: float) -> Tensor:
    """(B, 5, ..., D) materials along rays -> (B, 8, ..., D), in the order of the weights."""
    reaching, level = _shadowed(sampled[:, 0], depths, step_mm)
    afterglow = level.mul_(0.2).exp_()
    slopes = sampled[:, 1:4] @ (slope_matrix(len(depths), depths.device) * (2 * sigma_mm / step_mm))
    pleura = reaching @ (slope_matrix(len(depths), depths.device) * (-2 * sigma_mm / step_mm))
    boundaries = slopes.abs_().sum(1) * reaching
    rest = torch.stack([reaching, afterglow, pleura, boundaries], 1)
    return torch.cat([sampled[:, 1:] * reaching[:, None], rest], 1)


def typical_echo(air: Tensor, echo: Tensor, typical: Tensor, depths: Tensor, step_mm: float, sigma_mm: float) -> Tensor:
    """The channels of `typical_mixture` along (..., D) rays -> grey levels."""
    reaching, _ = _shadowed(air, depths, step_mm)
    slope = slope_matrix(len(depths), depths.device) * (-2 * sigma_mm / step_mm * typical[6])
    return (echo + typical[4]).mul_(reaching).add_(reaching @ slope)


@cache
def _running_sum(length: int, device: torch.device) -> Tensor:
    """Up to the middle of each sample. As a matrix product it is quicker than `cumsum`."""
    return to_floats(np.triu(np.ones((length, length))) - np.eye(length) / 2, device)


@cache
def slope_matrix(length: int, device: torch.device) -> Tensor:
    """(length, length): `values @ matrix` is their slope along the last axis."""
    return to_floats(np.asarray(np.gradient(np.eye(length), axis=1)), device)
