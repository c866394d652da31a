"""Comparing two volumes patch by patch.

Each patch has its own gain and offset, taken over just the points that lie in both sectors. Depth gain, shadows and
the sector's rim, which all move with the probe, therefore pull the pose nowhere.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, threshold

from usreg.compute.backend import constant
from usreg.compute.grids import interpolate, lattice, middle_index, pick
from usreg.scan.working_grid import COVERED

FLAT = 0.3
"""Added to each point's variance, in grey levels squared, so that a flat patch correlates with nothing."""


class Image(NamedTuple):
    """(B, 1, D, H, W) grey levels, NaN outside the sector and in a border; a voxel is `step` working voxels wide."""

    grey: Tensor
    step: int

    @classmethod
    def of(cls, grids: Tensor, step: int) -> "Image":
        """From the (B, 2, D, H, W) of `Scan.grid`."""
        grey = grids[:, :1] / threshold(grids[:, 1:], COVERED, torch.nan)
        return cls(pad(grey, (1,) * 6, value=torch.nan), step)

    def at(self, poses: Tensor, points: Tensor) -> Tensor:
        """(B, n): the grey levels where (B, 4, 4) poses put (B, 3, n) points. A batch of 1 serves every pose."""
        centre = middle_index(self.grey.shape[2:], poses.device)
        shift = torch.add(centre, poses[:, :3, 3:], alpha=1 / self.step)
        where = torch.baddbmm(shift, poses[:, :3, :3], points.expand(len(poses), -1, -1), alpha=1 / self.step)
        return interpolate(self.grey, where)[:, 0]


class Patches(NamedTuple):
    """P cubes of n points, taken at every second voxel."""

    points: Tensor
    """(B, 3, P, n)"""
    basis: Tensor
    """(B, P, 8, n): 1, the grey level, and its derivatives by a twist. All 0 at a point outside the sector."""

    def take(self, items: Tensor | slice) -> "Patches":
        return Patches(self.points[items], self.basis[items])


class Comparison(NamedTuple):
    """For each of (B, P) patches: the least-squares problem of the twist that would fit it best."""

    shared: Tensor
    """(B, P): how many points lie in both sectors."""
    correlation: Tensor
    gradient: Tensor
    """(B, P, 6)"""
    hessian: Tensor
    """(B, P, 6, 6)"""
    seen: Tensor
    """(B, P, n): the other volume at the patch's points, NaN outside either sector."""


def choose_patches(image: Image, side: int, count: int) -> Patches:
    """The `count` tiles of `side`³ points that hold the strongest edges."""
    grey = image.grey[:, 0]
    before, at, after = slice(0, -2, 2), slice(1, -1, 2), slice(2, None, 2)
    slopes = [
        grey[:, at, at, after] - grey[:, at, at, before],
        grey[:, at, after, at] - grey[:, at, before, at],
        grey[:, after, at, at] - grey[:, before, at, at],
    ]
    fields = tiles(torch.stack([grey[:, at, at, at], *slopes], 1), side)
    energy = fields[:, :, 1:].square().sum(2).nan_to_num_(0).sqrt_().sum(-1)
    best = energy.topk(min(count, energy.shape[1])).indices
    fields = pick(fields, best)

    points = _tiled_points(slopes[0].shape[1:], image.step, side, grey.device)[best]
    slope = fields[:, :, 1:] / (2 * image.step)
    value = fields[:, :, :1]
    valid = fields.sum(2, keepdim=True).isnan().logical_not_()
    basis = torch.cat(
        [valid, value - value.nanmean(-1, keepdim=True), torch.linalg.cross(points, slope, dim=2), slope], 2
    )
    return Patches(points.transpose(1, 2).contiguous(), basis.nan_to_num_(0).mul_(valid))


@constant
def _tiled_points(shape: tuple[int, ...], step: int, side: int, device: torch.device) -> Tensor:
    """(tiles, 3, side³)"""
    return tiles((lattice(shape, 2 * step, device) - step / 2).permute(3, 0, 1, 2)[None], side, 0.0)[0]


def compare(patches: Patches, image: Image, poses: Tensor) -> Comparison:
    """Compare each patch with `image` where the (B, 4, 4) poses put it."""
    seen = image.at(poses, patches.points.flatten(2)).unflatten(1, patches.points.shape[2:])
    valid = (seen * 0).add_(patches.basis[:, :, 0]).nan_to_num_(0)[:, :, None]
    rows = torch.cat([patches.basis.expand(len(poses), -1, -1, -1), seen.nan_to_num(0)[:, :, None]], 2).mul_(valid)
    sums = rows @ rows.mT
    count = sums[..., 0, 0]
    centred = _without_first(sums, count + 1e-6)
    own, other = (centred[..., i, i].clamp(min=0) + FLAT * count + 1e-3 for i in (0, -1))
    scale = (own * other).rsqrt()
    rest = _without_first(centred, own)
    correlation = centred[..., 0, -1] * scale
    return Comparison(
        count,
        correlation,
        rest[..., :6, 6] * scale[..., None],
        rest[..., :6, :6] / own[..., None, None],
        rows[:, :, -1] / valid[:, :, 0],
    )


def _without_first(sums: Tensor, pivot: Tensor) -> Tensor:
    """The products of the other rows, once the first row is regressed out of them."""
    return torch.addcmul(sums[..., 1:, 1:], sums[..., 1:, :1], sums[..., :1, 1:] / pivot[..., None, None], value=-1)


def tiles(fields: Tensor, side: int, fill: float = torch.nan) -> Tensor:
    """(B, C, D, H, W) -> (B, tiles, C, side³)."""
    missing = [-length % side for length in fields.shape[:1:-1]]
    if any(missing):
        fields = pad(fields, [part for gap in missing for part in (gap // 2, gap - gap // 2)], value=fill)
    batch, channels, depth, height, width = fields.shape
    cubes = fields.reshape(batch, channels, depth // side, side, height // side, side, width // side, side)
    return cubes.permute(0, 2, 4, 6, 1, 3, 5, 7).reshape(batch, -1, channels, side**3)
