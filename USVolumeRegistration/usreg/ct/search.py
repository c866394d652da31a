"""Trying every pose of the probe on a grid of apexes and rotations.

A pose lays each ultrasound ray along some ray of the CT. So every ultrasound ray is compared, once, with the CT's
rays in every direction from every apex, and a pose's score is then a sum of table entries.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from usreg.compute import rigid
from usreg.compute.backend import fast_dtype, to_floats, to_tensor
from usreg.compute.grids import gaussian_rows
from usreg.ct.echo_model import TypicalEcho, typical_mixture
from usreg.ct.rays import Rays
from usreg.ct.reach import Reach
from usreg.ct.sphere import directions
from usreg.scan.regrid import Grid

SIGMA_MM = 3.0
"""The blur of both images."""
TREND_MM = 18.0
"""Changes along a ray slower than this are put down to depth gain."""
FLAT = 0.025
"""A ray whose grey levels vary less than this has little say."""
CHUNK = 250_000
"""Samples rendered at a time: as many as a processor's cache holds."""


def best_poses(rays: Rays, materials: Grid, typical: Tensor, reach: Reach, count: int) -> Tensor:
    """The (at most `count`, 4, 4) poses within reach under which the rays fit the CT best, best first."""
    table = _scores(rays, materials, typical, reach)
    rows = table.amax(1).topk(min(count, len(table))).indices
    rotations, table = reach.rotations[rows], table[rows].float()
    if reach.bars is not None:
        table.masked_fill_(reach.bars(rotations), -torch.inf)
    order = table.flatten().topk(min(count, table.numel())).indices
    return rigid.compose(rotations[order // len(reach.apexes)], reach.apexes[order % len(reach.apexes)])


def _scores(rays: Rays, materials: Grid, typical: Tensor, reach: Reach) -> Tensor:
    """(rotations, apexes)"""
    lengths = rays.inside.sum(-1).flatten()
    used = lengths >= 0.3 * lengths.max()
    inside = rays.inside.flatten(0, 1)[used]
    trend = to_floats(
        gaussian_rows(np.arange(len(rays.depths)), len(rays.depths), TREND_MM / rays.step_mm), used.device
    )
    grey = rays.grey.flatten(0, 1)[used]
    seen = _unit((grey - grey @ trend / (inside @ trend + 1e-6)) * inside)
    detrend = rigid.identity(len(trend), used.device) - trend / trend.sum(0)

    sphere = directions(reach.step, used.device)
    nearest = sphere.nearest(*(reach.rotations.transpose(0, 1) @ rays.directions.flatten(0, 1)[used].T))
    needed = nearest.flatten().bincount(minlength=len(sphere.vectors)) > 0
    dtype = fast_dtype(used.device)
    samples = sphere.vectors[needed][:, None] * rays.depths[:, None]
    voxels, starts, offsets = _flat_indices(typical_mixture(materials, typical).cast(dtype), reach.apexes, samples)
    render = TypicalEcho(typical, rays.depths, rays.step_mm, SIGMA_MM, dtype)
    seen, detrend = seen.to(dtype), detrend.to(dtype)
    table = seen.new_empty(len(offsets), len(seen), len(starts))
    chunk = max(CHUNK // (len(starts) * len(rays.depths)), 1)
    for part, out in zip(offsets.split(chunk), table.split(chunk), strict=True):
        where = part[:, None] + starts[:, None]
        both = voxels.index_select(0, where.flatten()).view(dtype).view(*where.shape, 2)
        torch.matmul(seen, _unit(render(*both.movedim(-1, 0).contiguous()) @ detrend).mT, out=out)
        out.mul_(out.abs().add_(0.5))
    rows = ((needed.cumsum(0) - 1) * len(seen)).take(nearest).add_(torch.arange(len(seen), device=used.device))
    return embedding_bag(rows, table.flatten(0, 1), mode="sum")


def _unit(profiles: Tensor) -> Tensor:
    return profiles * (profiles.square().sum(-1, keepdim=True) + FLAT**2 * profiles.shape[-1]).rsqrt_()


def _flat_indices(grid: Grid, apexes: Tensor, samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The grid, extended and flattened: the voxel at `apexes[a] + samples[d, n]` is `starts[a] + offsets[d, n]`."""
    to_indices, size = grid.to_indices(), to_tensor(np.array(grid.values.shape[:0:-1]), apexes.device)
    starts, offsets = rigid.apply(to_indices, apexes).round().long(), (samples @ to_indices[:, :3].T).round().long()
    before = (-starts.amin(0) - offsets.amin((0, 1))).clamp(min=0)
    after = (starts.amax(0) + offsets.amax((0, 1)) + 1 - size).clamp(min=0)
    values = pad(grid.values, torch.stack([before, after], 1).flatten().tolist(), mode="replicate")
    strides = to_tensor(np.array(values.stride()[:0:-1]), apexes.device)
    packed = torch.stack(values.unbind(), -1).view(torch.int32 if values.element_size() == 2 else torch.int64)
    return packed.flatten(), ((starts + before) * strides).sum(-1).int(), (offsets * strides).sum(-1).int()
