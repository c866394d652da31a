"""Comparing two volumes patch by patch.

Each patch has its own gain and offset, taken over just the points that lie in both sectors. Depth gain, shadows and
the sector's rim, which all move with the probe, therefore pull the pose nowhere.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, threshold

from usreg.compute.backend import constant
from usreg.compute.grids import interpolate, lattice, middle_index
from usreg.compute.rigid import twist_rows
from usreg.scan.working_grid import COVERED

FLAT = 0.3
"""Added to each point's variance, in grey levels squared, so that a flat patch correlates with nothing."""

_ONES = 0
"""The row of `Patches.basis` that is 1 inside the sector."""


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

    def without_twist(self) -> "Patches":
        """For a comparison that gives correlations alone, and so sums far fewer products."""
        return Patches(self.points, self.basis[:, :, :2])

    def without_turn(self) -> "Patches":
        """For a comparison whose gradient and Hessian are those of a shift."""
        return Patches(self.points, torch.cat([self.basis[:, :, :2], self.basis[:, :, 5:]], 2))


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
    fields = with_slopes(grey)
    places, points = _tiling(fields.shape[2:], image.step, side, grey.device)
    fields = pad(fields.flatten(2), (0, 1), value=torch.nan)
    edges = fields[:, 1:].square().sum(1).nan_to_num_(0).sqrt_()
    energy = _gathered(edges, places.expand(len(grey), -1, -1)).sum(-1)
    best = energy.topk(min(count, len(places))).indices

    fields, points = _gathered(fields, places[best]), points[best].transpose(1, 2).contiguous()
    value, slope = fields[:, 0], fields[:, 1:] / (2 * image.step)
    return Patches(points, basis_of(value, twist_rows(points, slope, 1), fields.sum(1)))


def basis_of(grey: Tensor, derivatives: list[Tensor], marks: Tensor) -> Tensor:
    """`Patches.basis` from fields of (B, P, n). `marks` is NaN wherever one of them is."""
    valid = zero_where_nan(grey.new_ones(()), marks)
    basis = torch.stack([valid, grey - grey.nanmean(-1, keepdim=True), *derivatives], 2)
    return basis.nan_to_num_(0).mul_(valid[:, :, None])


def with_slopes(grey: Tensor) -> Tensor:
    """(B, D, H, W) with a border -> (B, 4, ...) at every second voxel: the grey level, and its change over two."""
    before, at, after = slice(0, -2, 2), slice(1, -1, 2), slice(2, None, 2)
    slopes = [
        grey[:, at, at, after] - grey[:, at, at, before],
        grey[:, at, after, at] - grey[:, at, before, at],
        grey[:, after, at, at] - grey[:, before, at, at],
    ]
    return torch.stack([grey[:, at, at, at], *slopes], 1)


def _gathered(fields: Tensor, places: Tensor) -> Tensor:
    """(B, ..., voxels) at (B, P, n) places -> (B, ..., P, n)."""
    indices = places.view(len(places), *[1] * (fields.ndim - 2), -1).expand(*fields.shape[:-1], -1)
    return fields.gather(-1, indices).unflatten(-1, places.shape[1:])


@constant
def _tiling(shape: tuple[int, ...], step: int, side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each tile's (tiles, side³) places in the flattened grid, one past its end outside it, and their points."""
    count = shape[0] * shape[1] * shape[2]
    places = tiles(torch.arange(count, device=device).view(1, 1, *shape), side, count)[0, :, 0]
    return places, tiles((lattice(shape, 2 * step, device) - step / 2).permute(3, 0, 1, 2)[None], side, 0.0)[0]


def compare(patches: Patches, image: Image, poses: Tensor) -> Comparison:
    """Compare each patch with `image` where the (B, 4, 4) poses put it.

    Over a patch's shared points, let f be its grey levels and g those of `image`, each less its mean. Let J be the
    derivatives of f by a twist, less whatever a change of offset or gain explains. Then the correlation is
    f·g / (|f| |g|), the gradient is Jᵀg / (|f| |g|), and the Hessian is JᵀJ / |f|². `FLAT` pads both lengths.
    """
    seen = image.at(poses, patches.points.flatten(2)).unflatten(1, patches.points.shape[2:])
    shared = zero_where_nan(patches.basis[:, :, _ONES], seen)
    rows = torch.cat([patches.basis.expand(len(poses), -1, -1, -1), seen.nan_to_num(0)[:, :, None]], 2)
    products = _products(rows.mul_(shared[:, :, None]))  # of 1, f, J and g
    count = products[..., _ONES, _ONES]

    without_offset = _regress_out_first(products, count.clamp(min=1))  # of f, J and g
    squares = without_offset.diagonal(dim1=2, dim2=3)
    own, other = _padded(squares[..., :: squares.shape[2] - 1], count).unbind(2)  # the first and the last: f·f and g·g
    without_gain = _regress_out_first(without_offset, own)  # of J and g
    scale = (own * other).rsqrt()
    return Comparison(
        shared=count,
        correlation=without_offset[..., 0, -1] * scale,
        gradient=without_gain[..., :-1, -1] * scale[..., None],
        hessian=without_gain[..., :-1, :-1] / own[..., None, None],
        seen=_nan_where_zero(rows[:, :, -1], shared),
    )


def zero_where_nan(values: Tensor, marks: Tensor) -> Tensor:
    """`values.where(~marks.isnan(), 0)`, by way of NaN × 0 = NaN. On a CPU, arithmetic is faster than masks."""
    return (marks * 0).add_(values).nan_to_num_(0)


def _nan_where_zero(masked: Tensor, mask: Tensor) -> Tensor:
    """`masked.where(mask == 1, nan)` of values that were multiplied by a mask of 0 and 1, by way of 0 / 0 = NaN."""
    return masked / mask


def _products(rows: Tensor) -> Tensor:
    """(..., k, k): the dot products of (..., k, n) rows. This one pass over the points gives every sum needed."""
    return rows @ rows.mT


def _regress_out_first(products: Tensor, first_squared: Tensor) -> Tensor:
    """The `_products` of the other rows, once each has lost its projection on the first: a·b - (a·r)(b·r) / r·r.

    `first_squared` is r·r, kept above 0. If r is all ones, this takes off each row's mean. It works on the k² products
    and does not go back to the n points.
    """
    with_first = products[..., 1:, :1]
    slopes = products[..., :1, 1:] / first_squared[..., None, None]
    return torch.addcmul(products[..., 1:, 1:], with_first, slopes, value=-1)


def _padded(squares: Tensor, count: Tensor) -> Tensor:
    """(B, P, k) sums of `count` squares with `FLAT` added to each: above 0 despite rounding, and for an empty patch."""
    return squares.clamp(min=1e-3).add_(count[..., None], alpha=FLAT)


def tiles(fields: Tensor, side: int, fill: float = torch.nan) -> Tensor:
    """(B, C, D, H, W) -> (B, tiles, C, side³)."""
    missing = [-length % side for length in fields.shape[:1:-1]]
    if any(missing):
        fields = pad(fields, [part for gap in missing for part in (gap // 2, gap - gap // 2)], value=fill)
    batch, channels, depth, height, width = fields.shape
    cubes = fields.reshape(batch, channels, depth // side, side, height // side, side, width // side, side)
    return cubes.permute(0, 2, 4, 6, 1, 3, 5, 7).reshape(batch, -1, channels, side**3)
