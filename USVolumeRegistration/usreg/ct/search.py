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
from usreg.compute.threads import shared_out
from usreg.ct.echo_model import TypicalEcho, typical_mixture
from usreg.ct.rays import Rays
from usreg.ct.reach import Reach
from usreg.ct.sphere import directions
from usreg.scan.regrid import Grid

SIGMA_MM = 3.0
"""The blur of both images."""
TREND_MM = 12.0
"""Changes along a ray slower than this are put down to depth gain."""
FLAT = 0.018
"""A ray whose grey levels vary less than this has little say."""
SHORTEST_RAY = 0.3
"""A ray with less than this share of the longest inside the image is left out."""
DARKEST, CLUTTER = 0.125, 0.75
"""The share of the rays that counts as the darkest, and the share of their power that is taken for clutter."""
CHUNK = 250_000
"""Samples rendered at a time: as many as a processor's cache holds."""


def best_poses(images: list[Rays], materials: Grid, typical: Tensor, reaches: list[Reach], count: int) -> list[Tensor]:
    """For each image, the (at most `count`, 4, 4) poses within any reach that fit the CT best, best first."""

    def best_within(reach: Reach) -> list[tuple[Tensor, Tensor]]:
        found = []
        for scores in pose_scores(images, materials, typical, reach):
            rotations, apexes = highest(scores, reach, count)
            found.append((rigid.compose(reach.rotations[rotations], reach.apexes[apexes]), scores[rotations, apexes]))
        return found

    found = shared_out(best_within, reaches, typical.device)
    if len(reaches) == 1:
        return [poses for poses, _ in found[0]]
    joined = (map(torch.cat, zip(*parts, strict=True)) for parts in zip(*found, strict=True))
    return [poses[nan_last(values.float()).argsort(descending=True)[:count]] for poses, values in joined]


def highest(scores: Tensor, reach: Reach, count: int) -> tuple[Tensor, Tensor]:
    """The rows and columns of the `count` highest scores, highest first, and those that `reach` bars last.

    They lie in the `count` rows with the highest peaks, so only those are sorted and checked, not the millions.
    """
    rows = nan_last(scores.amax(1)).topk(min(count, len(scores))).indices
    kept = nan_last(scores[rows].float())
    if reach.bars is not None:
        kept.masked_fill_(reach.bars(reach.rotations[rows]), -torch.inf)
    order = kept.flatten().topk(min(count, kept.numel())).indices
    return rows[order // kept.shape[1]], order % kept.shape[1]


def nan_last(scores: Tensor) -> Tensor:
    """For ranking: torch sorts NaN above every number."""
    return scores.nan_to_num(-torch.inf, neginf=-torch.inf)


def pose_scores(images: list[Rays], materials: Grid, typical: Tensor, reach: Reach) -> list[Tensor]:
    """For each image (rotations, apexes): the sum, over its rays, of the reward for each one's correlation.

    The images lie on the same rays, so the CT is rendered once for them all.
    """
    rays = images[0]
    lengths = rays.inside.sum(-1).flatten()
    used = lengths >= SHORTEST_RAY * lengths.max()
    inside, own = (part.flatten(0, 1)[used] for part in (rays.inside, rays.directions))
    grey = decluttered(torch.stack([image.grey for image in images]).flatten(1, 2)[:, used])
    depths, dtype = rays.depths, fast_dtype(used.device)
    trend = to_floats(gaussian_rows(np.arange(len(depths)), len(depths), TREND_MM / rays.step_mm), used.device)
    seen = unit_length((grey - grey @ trend / (inside @ trend + 1e-6)) * inside).to(dtype)
    detrend = (rigid.identity(len(trend), used.device) - trend / trend.sum(0)).to(dtype)

    vectors, lies_along = shared_directions(reach, own)
    ct = RayReader(typical_mixture(materials, typical).cast(dtype), reach.apexes, vectors[:, None] * depths[:, None])
    render = TypicalEcho(typical, depths, rays.step_mm, SIGMA_MM, dtype)
    tables = seen.new_empty(len(images), len(vectors), len(own), len(reach.apexes))
    chunk = max(CHUNK // (len(reach.apexes) * len(depths)), 1)
    for first in range(0, len(vectors), chunk):
        part = slice(first, first + chunk)
        rendered = unit_length(render(*ct.read(part)) @ detrend).mT
        for profiles, table in zip(seen, tables, strict=True):
            reward_(torch.matmul(profiles, rendered, out=table[part]))
    return [sum_over_rays(table, lies_along) for table in tables]


def decluttered(grey: Tensor) -> Tensor:
    """(..., rays, D), less the haze and reverberation that even the darkest rays show at each depth.

    Echoes add as powers, so clutter fills what is dark and hardly changes what is bright.
    """
    darkest = grey.kthvalue(max(round(DARKEST * grey.shape[-2]), 1), -2, keepdim=True).values
    return (grey.square() - CLUTTER * darkest.square()).clamp_(min=0).sqrt_()


def shared_directions(reach: Reach, own: Tensor) -> tuple[Tensor, Tensor]:
    """The (n, 3) directions in which the CT is needed, and (rotations, rays): the one that each turned ray is nearest.

    Millions of turned rays thus share about a thousand rays of the CT from each apex.
    """
    sphere = directions(reach.step, own.device)
    nearest = sphere.nearest(*(reach.rotations.transpose(0, 1) @ own.T))
    needed = nearest.flatten().bincount(minlength=len(sphere.vectors)) > 0
    return sphere.vectors[needed], (needed.cumsum(0) - 1).take(nearest)


def sum_over_rays(table: Tensor, lies_along: Tensor) -> Tensor:
    """(directions, rays, apexes) and (rotations, rays) -> the sum over r of `table[lies_along[:, r], r]`.

    `embedding_bag` adds the rows as it reads them; indexing would first copy them all.
    """
    rays = table.shape[1]
    rows = (lies_along * rays).add_(torch.arange(rays, device=table.device))
    return embedding_bag(rows, table.flatten(0, 1), mode="sum")


def reward_(correlations: Tensor) -> Tensor:
    """In place. It grows faster than the correlation, so a few rays that fit well outweigh many that fit loosely."""
    return correlations.mul_(correlations.abs().add_(0.5))


def unit_length(profiles: Tensor) -> Tensor:
    """Along the last axis, so that a product of two is their correlation. A flat one stays short."""
    return profiles * (profiles.square().sum(-1, keepdim=True) + FLAT**2 * profiles.shape[-1]).rsqrt_()


class RayReader:
    """Reads a grid of two channels at the voxels nearest to (A, 3) apexes plus (directions, n, 3) samples.

    The apexes are centres of voxels, so a voxel's place in memory is the sum of an apex's and a sample's. The grid is
    extended by its border so that no place needs a check, and its channels are packed so that one lookup reads both.
    """

    def __init__(self, grid: Grid, apexes: Tensor, samples: Tensor) -> None:
        to_indices, size = grid.to_indices(), to_tensor(np.array(grid.values.shape[:0:-1]), apexes.device)
        starts, offsets = rigid.apply(to_indices, apexes).round().long(), (samples @ to_indices[:, :3].T).round().long()
        before = (-starts.amin(0) - offsets.amin((0, 1))).clamp(min=0)
        after = (starts.amax(0) + offsets.amax((0, 1)) + 1 - size).clamp(min=0)
        values = pad(grid.values, torch.stack([before, after], 1).flatten().tolist(), mode="replicate")
        strides = to_tensor(np.array(values.stride()[:0:-1]), apexes.device)
        self._starts, self._offsets = (((part * strides).sum(-1)).int() for part in (starts + before, offsets))
        twice_as_wide = {2: torch.int32, 4: torch.int64}[values.element_size()]
        self._packed, self._dtype = torch.stack(values.unbind(), -1).view(twice_as_wide).flatten(), values.dtype

    def read(self, chosen: slice) -> Tensor:
        """(2, chosen directions, A, n)"""
        where = self._offsets[chosen, None] + self._starts[:, None]
        both = self._packed.index_select(0, where.flatten()).view(self._dtype).view(*where.shape, 2)
        return both.movedim(-1, 0).contiguous()
