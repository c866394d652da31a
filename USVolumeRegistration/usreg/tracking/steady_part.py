"""The part of a learned view that shows the heart, and will show it again.

Ringing draws its arcs even in a shadow, and they move with the probe. A catheter and its shadow move by themselves.
Both are sharp, so they would draw a live volume to where they were when the view was learned.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool3d

from usreg.compute.backend import to_array
from usreg.compute.grids import blur
from usreg.scan.sector import fill_sector
from usreg.volume import Volume

TISSUE, BEATING = 0.42, 0.5
"""Shares of the RMS grey level. Tissue is this bright over three cells, or changes by this much over the beat."""
RESTLESS, LEAST_CHANGE = 3.0, 0.03
"""A cell is left out if it changes with time so many times as much as most do, and by this share of its brightness."""


def steady_part(beat: Tensor, trends: Tensor, voxel_to_world: np.ndarray) -> Volume:
    """A mask with cells of two voxels, from (frames, D, H, W) and (n, D, H, W) changes with time, NaN outside."""
    mean, inside = beat.mean(0), beat[0].isfinite()
    fields = torch.cat([torch.stack([inside.float(), mean, beat.amax(0) - beat.amin(0)]), trends]).nan_to_num_(0)
    sums, rms_grey = blur(fields, 1.0, step=2), mean[inside].square().mean().sqrt()
    inside, (grey, swing, *changes) = sums[0] > 0.5, sums[1:] / sums[0].clamp(min=0.01)

    thick = ~_grown(inside & (grey < TISSUE * rms_grey))  # arcs are thin, and so are valves, but those beat
    lit = fill_sector(_grown(inside & (thick | (swing > BEATING * rms_grey))))
    change = torch.stack(changes).square().sum(0).sqrt() / (grey + rms_grey / 2 + 2 * swing)  # beats differ too
    restless = inside & (change > (RESTLESS * change[inside & lit].median()).clamp(min=LEAST_CHANGE))
    to_voxel = np.diag([2.0, 2, 2, 1])
    to_voxel[:3, 3] = 0.5
    return Volume(to_array((lit & ~_grown(restless)).byte()), voxel_to_world @ to_voxel, "learned view")


def _grown(mask: Tensor) -> Tensor:
    return max_pool3d(mask[None].float(), 3, 1, 1)[0] > 0
