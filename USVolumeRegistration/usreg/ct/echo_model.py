"""What a CT says about the echoes along a ray.

It says where materials begin and end, not how bright a scanner shows them. So the model is a few terms, each an
image of one material or one kind of boundary, and their weights are fitted to the ultrasound at hand.
"""

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import constant, to_floats
from usreg.scan.regrid import Grid

RAMPS = ((-200, -700), (20, -60), (75, 170), (170, 320))
"""Hounsfield units over which each material rises from 0 to 1: air, fat, faint contrast and strong contrast."""
CORE_MM = 3.0
"""Soft tissue this far from any fat or air is likely to be blood, even if it has no contrast."""
DARK_CONTRAST = (0.0, -0.25, -0.43, -0.17, 0.55, 0.12, 0.6, 0.1)
BRIGHT_WALLS = (-0.3, 0.0, -0.45, -0.1, 0.7, 0.1, 0.5, 0.25)
DARK_CORE = (-0.05, -0.15, -0.1, -0.8, 0.6, 0.1, 0.5, 0.15)
"""Typical weights of fat, faint contrast, strong contrast, the core, all tissue, its afterglow, the pleura, and other
boundaries: where blood has contrast, where walls also echo more than fat, and where blood has no contrast."""
PRIOR = 0.1
"""The pull of the typical weights on the fitted ones."""
AIR_LOSS = 0.6
"""Nepers for each mm of air."""
WINDOW_MM = 10.0
"""Air this close to the probe casts no shadow: the probe displaces the esophagus's own."""


def _shares(units: Tensor) -> Tensor:
    """(B, 1, n) Hounsfield units -> (B, 4, n): the materials of RAMPS, from 0 to 1."""
    offset, slope = _ramps(units.dtype, units.device)
    return torch.addcmul(offset, units, slope).clamp_(0, 1)


@constant
def _ramps(dtype: torch.dtype, device: torch.device) -> Tensor:
    start, end = np.array(RAMPS).T
    return to_floats(np.array([-start, np.ones(len(start))]) / (end - start), device).to(dtype)[..., None]


def materials(ct: Grid) -> Grid:
    """Hounsfield units -> five channels from 0 to 1: those of RAMPS, then the core."""
    found = _shares(ct.values.flatten(1)[None]).view(-1, *ct.values.shape[1:])
    core = Grid(found[1:2], ct.to_world).smoothed(CORE_MM).values.mul_(-4).add_(1).clamp_(min=0)
    return Grid(torch.cat([found, core]), ct.to_world)


def sharp_materials(units: Grid, core: Grid, poses: Tensor, points: Tensor) -> Tensor:
    """As `materials(units).under(poses, points)`, but only where it is needed, and from a coarser grid's core."""
    return torch.cat([_shares(units.under(poses, points)), core.under(poses, points)], 1)


def typical_mixture(found: Grid, typical: Tensor) -> Grid:
    """Two channels, air and the typical echo of the rest, for the search, which fits no weights."""
    return Grid(torch.stack([found.values[0], torch.tensordot(typical[:4], found.values[1:], 1)]), found.to_world)


def terms(sampled: Tensor, depths: Tensor, step_mm: float, sigma_mm: float) -> Tensor:
    """(B, 5, ..., D) materials along rays -> (B, 8, ..., D), in the order of the weights."""
    level = _level(sampled[:, 0], _losses(depths, step_mm))
    reaching, afterglow = level.exp(), level.mul_(0.2).exp_()
    slope = slope_matrix(len(depths), depths.device) * (2 * sigma_mm / step_mm)
    boundaries = (sampled[:, 1:4] @ slope).abs_().sum(1) * reaching
    rest = torch.stack([reaching, afterglow, reaching @ -slope, boundaries], 1)
    return torch.cat([sampled[:, 1:] * afterglow[:, None], rest], 1)  # a pocket of air may have moved on since the CT


def fitted_weights(rows: Tensor, target: Tensor, typical: Tensor) -> Tensor:
    """(B, 8): the mixture of (B, 8, n) terms that is most like the (n,) target, leaning towards the typical one.

    Only its proportions are fitted. It keeps about the contrast of the typical mixture, whatever the scanner's gain.
    """
    normal, along_target = rows @ rows.mT, rows @ target
    energy = (normal @ typical @ typical + 1e-6)[:, None]
    gain = ((along_target @ typical)[:, None] / energy).clamp(min=0.1)
    pull = PRIOR * energy / typical.square().sum()
    normal = normal + pull[..., None] * rigid.identity(len(typical), rows.device)
    weights = torch.linalg.solve_ex(normal, along_target / gain + pull * typical).result
    return weights * (energy / ((normal @ weights[..., None])[..., 0] * weights).sum(1, keepdim=True)).sqrt()


class TypicalEcho:
    """Turns the two channels of `typical_mixture`, along (..., D) rays, into grey levels."""

    def __init__(self, typical: Tensor, depths: Tensor, step_mm: float, sigma_mm: float, dtype: torch.dtype) -> None:
        pleura = slope_matrix(len(depths), depths.device) * (-2 * sigma_mm / step_mm * typical[6])
        self.losses = _losses(depths, step_mm).to(dtype)
        self.lit = (pleura + typical[4] * rigid.identity(len(depths), depths.device)).to(dtype)

    def __call__(self, air: Tensor, echo: Tensor) -> Tensor:
        reaching = _level(air, self.losses).exp_()
        return (reaching @ self.lit).addcmul_(reaching, echo)


def _level(air: Tensor, losses: Tensor) -> Tensor:
    """The logarithm of the share of sound that reaches each sample."""
    return ((air - 0.15).clamp_(min=0) @ losses).clamp_(min=-20)


def _losses(depths: Tensor, step_mm: float) -> Tensor:
    return _running_sum(len(depths), depths.device) * ((depths[:, None] > WINDOW_MM) * (-AIR_LOSS * step_mm))


@constant
def _running_sum(length: int, device: torch.device) -> Tensor:
    """Up to the middle of each sample. As a matrix product it is quicker than `cumsum`."""
    return to_floats(np.triu(np.ones((length, length))) - np.eye(length) / 2, device)


@constant
def slope_matrix(length: int, device: torch.device) -> Tensor:
    """(length, length): `values @ matrix` is their slope along the last axis."""
    return to_floats(np.asarray(np.gradient(np.eye(length), axis=1)), device)
