"""Pairs of views of a scene, each with its own pose, sector, gain, noise, clutter and artefacts."""

from math import ceil
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad

from usreg.compute import rigid
from usreg.compute.grids import blur, lattice, sample
from usreg.scan.working_grid import RMS_GREY

from .scenes import Scenes

SIDE = 36
COARSE = 2.0
"""The small network's voxels are this many times as wide, so that a sector has as few as in the quick attempt."""


class Views(NamedTuple):
    """Item i and item i + B of the 2B show one scene. Points are working voxels, two to a voxel of the view."""

    grey: Tensor
    inside: Tensor
    to_partner: Tensor
    """(2B, 4, 4)"""
    spacing_mm: Tensor
    """(2B,) of a working voxel."""


def draw_views(scenes: Scenes, pairs: int, coarse: float = 1.0) -> Views:
    """With voxels `coarse` times as wide, in which noise and grain partly average out."""
    device, count, side = scenes.grey.device, 2 * pairs, 4 * ceil(SIDE / coarse / 4)

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(count, *shape or (1,), device=device).uniform_(low, high)

    def normal(*shape: int) -> Tensor:
        return torch.randn(count, *shape, device=device)

    def shared(values: Tensor) -> Tensor:
        return torch.cat([values[:pairs]] * 2)

    chosen = torch.randint(len(scenes.grey), (pairs,), device=device)
    has_sector = scenes.has_sector[chosen].repeat(2)[:, None]
    any_turn = normal(4)
    slight_turn = pad(normal(3) * 0.16, (1, 0), value=1.0)
    turn = rigid.from_quaternion(any_turn.where(shared(uniform(0, 1)) < 0.6, slight_turn))[..., :3, :3]
    scale = shared(uniform(1.1, 1.55)) / 2
    axes = (
        rigid.from_quaternion(shared(normal(4)))[..., :3, :3]
        @ turn
        @ (rigid.identity(3, device) + 0.012 * normal(3, 3))
    )
    to_scene = rigid.compose(axes * scale[..., None], normal(3) * (uniform(0.5, 5.5) * (1 - 0.6 * has_sector)))

    points = lattice((side,) * 3, 2 * coarse, device).view(1, -1, 3)
    looks = pad(scenes.grey[chosen].transpose(0, 1).flatten(0, 1)[:, None].float(), (1,) * 6, value=torch.nan)
    grey = sample(looks, rigid.apply(to_scene, points), beyond="border")[:, 0]

    # A pyramid along z, or in a third of the views along any line.
    probe = rigid.from_quaternion(pad(normal(3) * (uniform(0, 1) < 0.33), (1, 0), value=1.0))[..., :3, :3]
    x, y, z = (probe @ points.mT).unbind(1)
    behind = uniform(34, 60)
    depth = z + behind
    pyramid = (x.abs() < depth * uniform(0.5, 0.95)) & (y.abs() < depth * uniform(0.4, 0.9))
    pyramid &= x * x + y * y + depth * depth < (behind + uniform(26, 38)) ** 2
    inside = grey.isfinite() & (pyramid | (has_sector & (uniform(0, 1) < 0.8)))

    mask = inside.view(-1, side, side, side).float()
    grey = grey.nan_to_num(0).clamp(min=0).view_as(mask) * mask
    soft = blur(grey, 0.7 / coarse) / blur(mask, 0.7 / coarse).clamp(min=0.05)
    grey = (
        torch.lerp(grey, soft, (shared(uniform(-0.3, 1)) + uniform(-0.2, 0.2))[..., None, None]).flatten(1).clamp(min=0)
    )

    gain = interpolate(normal(1, 4, 4, 4), (side,) * 3, mode="trilinear", align_corners=True).flatten(1)
    grey = RMS_GREY * (grey / RMS_GREY) ** uniform(-0.3, 0.3).exp() * (gain * uniform(0, 0.35)).exp()
    grey = (grey - uniform(-30, 20).clamp(min=0)).clamp(min=0)

    def tube(radius: Tensor, chance: float) -> tuple[Tensor, Tensor]:
        offsets = points.mT - normal(3, 1) * 10
        along = (offsets * normalize(normal(3, 1), dim=1)).sum(1)
        return torch.exp(-(((offsets.square().sum(1) - along**2) / radius**2) ** 2)) * (uniform(0, 1) < chance), along

    shadow, along = tube(uniform(4, 11), 0.25)
    grey = grey * (1 - shadow * uniform(0.5, 0.95) * (along > 0))
    grey = torch.maximum(grey, tube(uniform(1.2, 2.5), 0.2)[0] * uniform(120, 300))

    # Clutter and grain stay with the probe, so both views share them.
    fine, broad = (
        shared(blur(normal(side, side, side), sigma).flatten(1) * (2.8 * sigma) ** 1.5 * 1.4 / coarse)
        for sigma in (0.6 / coarse, 1.2 / coarse)
    )
    near = ((x * x + y * y + depth * depth).sqrt() - behind + 30).clamp(min=0)
    arcs = torch.cos(near / shared(uniform(1.2, 3))).pow(4) * shared(uniform(0, 1.5))
    haze = (torch.exp(-near / shared(uniform(8, 25))) * (1 + arcs) + 0.1) * (0.4 * broad).exp()
    grey = torch.hypot(grey, haze * shared(uniform(-220, 160).clamp(min=0)))
    grey = grey * (torch.lerp(fine, broad, shared(uniform(0, 0.5))) * shared(uniform(-0.5, 0.35).clamp(min=0))).exp()
    noise = blur(normal(side, side, side), 0.5).flatten(1) * 2 / coarse
    grey = (grey + noise * (grey * uniform(0, 0.2) + uniform(0, 6)) * uniform(0.15, 1) ** 2).clamp(min=0) * inside
    grey = grey * (
        RMS_GREY * uniform(0.85, 1.15) / (grey.square().sum(1) / inside.sum(1).clamp(min=1) + 1).sqrt()[:, None]
    )

    to_partner = torch.linalg.inv_ex(to_scene.roll(pairs, 0)).inverse @ to_scene
    to_partner[:, :3, 3] /= coarse
    spacing_mm = scenes.spacing_mm[chosen].repeat(2) * scale[:, 0] * coarse
    return Views(grey.view_as(mask), inside.view_as(mask), to_partner, spacing_mm)
