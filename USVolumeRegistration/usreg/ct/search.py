"""Trying every pose of the probe on a grid of apexes and rotations.

A pose lays each ultrasound ray along some ray of the CT. So every ultrasound ray is compared, once, with the CT's
rays in every direction from every apex, and a pose's score is then a sum of table entries.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from usreg import rigid
from usreg.backend import to_floats
from usreg.ct.echo_model import typical_echo
from usreg.ct.rays import Rays
from usreg.ct.regrid import Grid
from usreg.grids import gaussian_rows

SIGMA_MM = 3.0
"""The blur of both images."""
TREND_MM = 12.0
"""Changes along a ray slower than this are put down to depth gain."""
FLAT = 0.06
"""A ray whose grey levels vary less than this has little say."""
CHUNK = 250_000
"""Samples rendered at a time: as many as a processor's cache holds."""


class Directions:
    """Unit vectors about `step` radians apart, in rings around z."""

    def __init__(self, step: float, device: torch.device) -> None:
        rings = 2 * round(np.pi / step / 2) + 1
        polar = (np.arange(rings) + 0.5) * np.pi / rings
        counts = np.ceil(2 * np.pi * np.sin(polar) / step).astype(int)
        azimuth = np.concatenate([(np.arange(n) + 0.5) / n for n in counts]) * 2 * np.pi - np.pi
        polar = np.repeat(polar, counts)
        vectors = np.c_[np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
        self.vectors, self.counts = to_floats(vectors, device), to_floats(counts, device)

    def nearest(self, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        ring = z.clamp(-0.99999, 0.99999).acos_().mul_(len(self.counts) / np.pi).long()
        turn = torch.atan2(y, x).mul_(0.9999 / (2 * np.pi)).add_(0.5)
        return turn.mul_(self.counts.take(ring)).add_((self.counts.cumsum(0) - self.counts).take(ring)).long()


def scores(rays: Rays, mixture: Grid, typical: Tensor, apexes: Tensor, rotations: Tensor, step: float) -> Tensor:
    """(R, A): how well the rays fit the CT under (R, 3, 3) rotations, `step` radians apart, at (A, 3) world points."""
    lengths = rays.inside.sum(-1).flatten()
    used = lengths >= 0.3 * lengths.max()
    inside = rays.inside.flatten(0, 1)[used]
    trend = to_floats(
        gaussian_rows(np.arange(len(rays.depths)), len(rays.depths), TREND_MM / rays.step_mm), used.device
    )
    grey = rays.grey.flatten(0, 1)[used]
    seen = _unit((grey - grey @ trend / (inside @ trend + 1e-6)) * inside)
    detrend = rigid.identity(len(trend), used.device) - trend / trend.sum(0)

    sphere = Directions(step, used.device)
    nearest = sphere.nearest(*(rotations.transpose(0, 1) @ rays.directions.flatten(0, 1)[used].T))
    needed = nearest.flatten().bincount(minlength=len(sphere.vectors)) > 0
    values, starts, offsets = _flat_indices(mixture, apexes, sphere.vectors[needed][:, None] * rays.depths[:, None])
    table = seen.new_empty(len(offsets), len(seen), len(starts))
    chunk = max(CHUNK // (len(starts) * len(rays.depths)), 1)
    for part, out in zip(offsets.split(chunk), table.split(chunk), strict=True):
        where = part[:, None] + starts[:, None]
        air, echo = (channel.index_select(0, where.flatten()).view(where.shape) for channel in values)
        profiles = _unit(typical_echo(air, echo, typical, rays.depths, rays.step_mm, SIGMA_MM) @ detrend)
        torch.matmul(seen, profiles.mT, out=out)
        out.mul_(out.abs().add_(0.5))
    rows = ((needed.cumsum(0) - 1) * len(seen)).take(nearest).add_(torch.arange(len(seen), device=used.device))
    return embedding_bag(rows, table.flatten(0, 1), mode="sum") / len(seen)


def best_poses(table: Tensor, apexes: Tensor, rotations: Tensor, count: int) -> Tensor:
    """The (at most 8 x count, 4, 4) best entries of a table of scores, best first."""
    rows = table.amax(1).topk(min(4 * count, len(table))).indices
    order = table[rows].flatten().topk(min(8 * count, len(rows) * len(apexes))).indices
    return rigid.compose(rotations[rows[order // len(apexes)]], apexes[order % len(apexes)])


def _unit(profiles: Tensor) -> Tensor:
    return profiles * (profiles.norm(dim=-1, keepdim=True).square_() + FLAT**2 * profiles.shape[-1]).rsqrt_()


def _flat_indices(grid: Grid, apexes: Tensor, reach: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The grid, extended and flattened: the voxel at `apexes[a] + reach[d, n]` is `starts[a] + offsets[d, n]`."""
    to_grid = to_floats(np.linalg.inv(grid.to_world), apexes.device)
    size = torch.tensor(grid.values.shape[:0:-1], device=apexes.device)
    starts = (rigid.apply(to_grid, apexes) + (size - 1) / 2).round().long()
    offsets = (reach @ to_grid[:3, :3].T).round().long()
    before = (-starts.amin(0) - offsets.amin((0, 1))).clamp(min=0)
    after = (starts.amax(0) + offsets.amax((0, 1)) + 1 - size).clamp(min=0)
    values = pad(grid.values, torch.stack([before, after], 1).flatten().tolist(), mode="replicate")
    strides = torch.tensor(values.stride()[:0:-1], device=apexes.device)
    return values.flatten(1), ((starts + before) * strides).sum(-1).int(), (offsets * strides).sum(-1).int()
