"""Beats that are stronger than the recorded one, as many are in atrial fibrillation.

Such a beat passes the reference's end-systole, and the swing that is left over would be read as the probe's motion.
So the last part of the recorded contraction is carried on, which gives frames for it to match.
"""

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import to_array
from usreg.compute.grids import blur, lattice, sample
from usreg.scan.working_grid import COVERED
from usreg.tracking.phases import contraction

BEYOND = (0.2, 0.4)
"""How far past end-systole the frames lie, as shares of the whole contraction."""
FEWEST_FRAMES = 6
EARLIER = 0.75
"""The motion is measured from the last frame before end-systole that is at most this contracted."""
WINDOW, STEPS = 1.5, 8
"""The blur over which the motion is taken to be even, in voxels of half the working grid."""


def contraction_shares(grids: Tensor) -> np.ndarray | None:
    """`contraction` of (frames, 2, D, H, W) on the working grid, if they are enough to show it."""
    return contraction(to_array(blur(grids, 0.8, step=2))) if len(grids) >= FEWEST_FRAMES else None


def with_stronger_beats(grids: Tensor, shares: np.ndarray | None) -> tuple[Tensor, list[int]]:
    """The (frames, 2, D, H, W) of a heartbeat with more after end-systole, and the frame that each stands for."""
    numbers = list(range(len(grids)))
    if shares is None or not np.ptp(shares):
        return grids, numbers
    shares, peak = (shares - shares.min()) / np.ptp(shares), int(shares.argmax())
    earlier = next(peak - n for n in range(1, len(grids)) if shares[peak - n] <= EARLIER)
    points = lattice(grids.shape[2:], 1, grids.device).view(1, -1, 3)
    shifts = sample(_flow(*blur(grids[[peak, earlier]], 0.8, step=2))[None], points, 2, beyond="border").mT * 2
    scales = np.array(BEYOND) / (1 - shares[earlier])
    beyond = torch.cat([sample(grids[peak : peak + 1], points + shifts * scale) for scale in scales.tolist()])
    parts = grids[: peak + 1], beyond.view(-1, *grids.shape[1:]), grids[peak + 1 :]
    return torch.cat(parts), [*numbers[: peak + 1], *[peak] * len(BEYOND), *numbers[peak + 1 :]]


def _flow(grid: Tensor, other: Tensor) -> Tensor:
    """(3, D, H, W): from each voxel of `grid` to where `other` shows the same tissue, by Lucas and Kanade's method."""
    shape, inside = grid.shape[1:], ((grid[1] > COVERED) & (other[1] > COVERED)).float()
    grey, other_grey = (part[0] / part[1].clamp(min=0.1) for part in (grid, other))
    slopes = torch.stack(torch.gradient(grey)[::-1]) * (blur(inside, 0.5) > 0.85)
    edges = blur(slopes[:, None] * slopes, WINDOW).flatten(2).permute(2, 0, 1)
    damping = 0.3 * slopes.square().sum() / (3 * inside.sum() + 1) + 1e-3
    inverse = torch.linalg.inv_ex(edges + damping * rigid.identity(3, grid.device)).inverse
    points, flow = lattice(shape, 1, grid.device).view(1, -1, 3), torch.zeros_like(slopes)
    for _ in range(STEPS):
        seen = sample(other_grey[None, None], points + flow.flatten(1).T, beyond="border").view(shape)
        pulls = blur(slopes * (grey - seen), WINDOW).flatten(1)
        flow = flow + (inverse * pulls.T[:, None]).sum(2).T.reshape(flow.shape)
    return blur(flow * inside, 1.0) / blur(inside, 1.0).clamp(min=0.05)
