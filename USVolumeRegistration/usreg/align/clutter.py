"""Telling anatomy from clutter: haze, ringing and grain that stay with the probe, and so fit best at "no motion".

Clutter is fine-grained, and anatomy broad and made of walls. So the logarithm of the grey levels is split into
a fine band and a broad one, and each band into the power that the two volumes share and the power in which they differ.
"""

import torch
from torch import Tensor

from usreg.align.patches import Image, zero_where_nan
from usreg.compute import rigid
from usreg.compute.backend import constant
from usreg.compute.grids import blur, lattice
from usreg.scan.working_grid import COVERED

DARK = 20.0
"""Added to the grey levels before the logarithm, so that noise in black blood does not rule."""
FINE, BROAD = 2.0, 6.0
"""The blurs, in working voxels, at which each band ends."""
_SPARSE = slice(1, -1, 2)


def band_measures(others: Image, pose: Tensor, scale: float = 1.0) -> dict[str, Tensor]:
    """From the moving and the fixed volume, in that order, on grids `scale` times as fine as the usual one."""
    fixed = others.grey[1, 0, 1:-1:2, 1:-1:2, 1:-1:2]
    points = _every_second_point(fixed.shape, pose.device)
    moving = Image(others.grey[:1], 1).at(pose[None], points).view_as(fixed)
    logs = torch.stack([fixed, moving]).add_(DARK).log_()
    inside = zero_where_nan(logs.new_ones(()), logs.sum(0))
    fields = torch.cat([inside[None], logs.nan_to_num_(0).mul_(inside)])
    near, far = blur(fields, scale * FINE / 2), blur(fields, scale * BROAD / 2)
    core = inside * (near[0] > 0.85)  # at the rim a blur is one-sided, and depth gain would pass for an edge
    near, far = (means[1:] / means[0].clamp(min=0.01) for means in (near, far))
    fine, broad = (fields[1:] - near).mul_(core), (near - far).mul_(core)

    change, slopes = broad[0] - broad[1], _slopes(broad.mean(0), core)
    count, shared, differing = blur(
        torch.stack([core, broad[0] * broad[1], change.square() / 2]), 2 * scale, 2
    ).flatten(1)
    used, count = (count > 0.35).float(), count.clamp(min=0.01)
    regions, voxels = used.sum().clamp(min=1), core.sum().clamp(min=1)
    shared, differing = shared / count, differing / count
    power = used @ (shared + differing) / regions + 1e-6
    usual_change = (used @ differing.add(1e-7).log() / regions).exp()  # a geometric mean, which a catheter hardly moves
    return {
        "breadth": (broad[0] * broad[1]).sum() / (fine[0] * fine[1]).sum().clamp(min=1e-5 * voxels),
        "contradiction": used @ (differing > 0.4 * power).float() / regions,
        "changed": used @ ((differing > 0.04 * power) & (differing > 0.25 * shared)).float() / regions,
        "broad_pull": _pull(slopes, change, usual_change, core, points),
        "walls": _walls(slopes, scale),
    }


def _slopes(field: Tensor, core: Tensor) -> Tensor:
    """(3, d, h, w): along x, y and z at every second voxel, and 0 where they reach out of the `core`."""
    at, before, after = _SPARSE, slice(0, -2, 2), slice(2, None, 2)
    sides = [
        ((at, at, after), (at, at, before)),
        ((at, after, at), (at, before, at)),
        ((after, at, at), (before, at, at)),
    ]
    usable = torch.stack([core[side] for pair in sides for side in pair]).amin(0)
    return torch.stack([field[ahead] - field[behind] for ahead, behind in sides]).mul_(usable / 4)


def _walls(slopes: Tensor, scale: float) -> Tensor:
    """How parallel neighbouring slopes are: 1 across a flat wall, and 1/3 where they point every way.

    It is the sum of the structure tensor's squared eigenvalues, over the square of their sum.
    """
    tensor = blur(slopes[:, None] * slopes, 0.75 * scale).flatten(2)
    trace, seen = tensor.diagonal().sum(1), slopes[0].flatten().sign().abs()
    return (tensor.square().sum((0, 1)) / (trace.square() + 1e-20)) @ seen / seen.sum().clamp(min=1)


def _pull(slopes: Tensor, change: Tensor, usual_change: Tensor, core: Tensor, points: Tensor) -> Tensor:
    """How far one robust Gauss-Newton step on the broad band alone would move the sector, in working voxels."""
    at, slopes = _SPARSE, slopes.flatten(1)
    places, change = points.view(3, *core.shape)[:, at, at, at].flatten(1), change[at, at, at].flatten()
    rows = torch.stack(rigid.twist_rows(places, slopes, 0))
    weighted = rows / (1 + change.square() / (4 * usual_change + 1e-6))
    twist = rigid.solve(weighted @ rows.T + 1e-6 * rigid.identity(6, rows.device), weighted @ change)
    return (twist @ rigid.twist_metric(places.T[None], core[at, at, at].reshape(1, -1))[0] @ twist).clamp(min=0).sqrt()


@constant
def _every_second_point(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """(1, 3, n)"""
    return (lattice(shape, 2, device) - 0.5).view(1, -1, 3).mT.contiguous()


def without_clutter(grids: Tensor) -> Tensor:
    """Two volumes on one grid of the probe, as (2, 2, D, H, W), less the fine texture that they share in place.

    Where a share r of the fine band is common to both, the best estimate of it is 2r / (1 + r) of their mean. A probe
    that has moved and has no clutter leaves r near 0, and the volumes as they were.
    """
    coverage = grids[:, 1]
    inside = (coverage > COVERED).all(0).float()
    grey = grids[:, 0] / coverage.clamp(min=0.1) + DARK
    logs = grey.log() * inside
    fine = (logs - blur(logs, FINE) / blur(inside, FINE).clamp(min=0.01)) * inside
    shared, power = blur(torch.stack([fine[0] * fine[1], fine.square().mean(0)]), BROAD)
    share = (shared / (power + 1e-6)).clamp(min=0)
    grey = (grey * (fine.mean(0) * (-2 * share / (1 + share))).exp() - DARK).clamp(min=0)
    return torch.stack([grey * coverage, coverage], 1)
