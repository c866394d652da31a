"""From two volumes on working grids to a pose and its signs.

Everything here has a fixed shape and stays on the device, so the host never waits and a GPU can replay it as a graph.
A batch holds the fixed volume, then the moving one. A pose takes fixed grid points to moving grid points.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from usreg import rigid
from usreg.backend import fast_dtype
from usreg.grids import blur, lattice, sample
from usreg.matching import CELL, Features, Matches, match
from usreg.network import DescriptorNetwork, network_input
from usreg.patches import Image, Patches, choose_patches, compare
from usreg.procrustes import agreement, robust_poses
from usreg.refinement import evidence, refine, similarity
from usreg.signs import image_signs
from usreg.working_grid import COVERED, SECTOR_VOXELS

RADIUS = 32.0
"""Of a ball as large as a sector, in working voxels."""
TOLERANCE = 5.0
"""How far off a right match may be, in working voxels."""


class Effort(NamedTuple):
    sector_voxels: int
    queries: int
    matches: int
    seeds: int
    candidates: int
    coarse_patches: int
    coarse_steps: int
    fine_patches: int
    fine_steps: int


QUICK = Effort(
    SECTOR_VOXELS, queries=256, matches=320, seeds=64, candidates=3,
    coarse_patches=64, coarse_steps=3, fine_patches=128, fine_steps=3,
)  # fmt: skip
THOROUGH = Effort(
    170_000, queries=1400, matches=1200, seeds=600, candidates=16,
    coarse_patches=160, coarse_steps=6, fine_patches=400, fine_steps=7,
)  # fmt: skip


class Levels(NamedTuple):
    fine: Image
    coarse: Image
    coarse_grey: Tensor
    coarse_inside: Tensor


def levels_of(grids: Tensor) -> Levels:
    """(B, 2, D, H, W) from `working_grid.resample` -> the images at full and half size."""
    halved = blur(grids.to(fast_dtype(grids.device)), 0.8, step=2).float()
    coarse, inside = halved[:, 0] / halved[:, 1].clamp(min=0.1), halved[:, 1] > 0.5
    fine = Image.of(grids[:, 0] / grids[:, 1], (grids[:, 1] - COVERED).clamp_(min=0), 1)
    return Levels(fine, Image.of(coarse, inside.float(), 2), coarse, inside)


def describe(levels: Levels, network: DescriptorNetwork, filter: str, sigma: float) -> Features:
    channels = network_input(levels.coarse_grey, levels.coarse_inside, filter, sigma)
    descriptors, salience = network(channels.to(network.head.conv.weight.dtype))
    inside = cells_inside(levels.coarse_inside)
    return Features(descriptors * inside.flatten(1)[..., None], salience.view_as(inside).where(inside, -100.0))


def cells_inside(inside: Tensor) -> Tensor:
    return blur(inside.float(), 0.5, step=2) > 0.5


def search(
    levels: Levels, features: Features | None, start: Tensor, effort: Effort
) -> tuple[Tensor, dict[str, Tensor]]:
    """The best pose among the network's proposals, if there are features, and the (4, 4) `start`."""
    candidates, matches = start[None], None
    if features is not None:
        matches = match(features, effort.queries, effort.matches)
        proposals = robust_poses(matches.fixed, matches.moving, TOLERANCE, effort.seeds, effort.candidates, RADIUS)
        candidates = torch.cat([proposals, candidates])

    patches = choose_patches(Image(levels.coarse.grey[:1], 2), 3, effort.coarse_patches)
    candidates, comparison = refine(patches, Image(levels.coarse.grey[1:], 2), candidates, effort.coarse_steps)
    scores = evidence(comparison)
    best = scores.argmax(0, keepdim=True)
    places = rigid.embed(candidates, RADIUS)
    rival = (places - places[best]).norm(dim=1) > TOLERANCE
    lead = 1 - (scores.clamp(min=0) * rival).amax() / scores.amax().clamp(min=1)

    fine_patches = choose_patches(levels.fine, 4, effort.fine_patches)
    pose, signs = settle(levels, fine_patches, candidates[best][0], effort.fine_steps)
    signs["lead"] = lead
    signs["similarity_before"] = similarity(compare(fine_patches, _swapped(levels.fine), _both_ways(start))).mean()
    if matches is not None:
        signs |= _match_signs(levels, matches, pose, candidates, rival)
    return pose, signs


def settle(levels: Levels, patches: Patches, pose: Tensor, steps: int) -> tuple[Tensor, dict[str, Tensor]]:
    """Refine fixed against moving and moving against fixed. The pose returned lies midway between the two."""
    poses, comparison = refine(patches, _swapped(levels.fine), _both_ways(pose), steps)
    loop = poses[1] @ poses[0]
    turn = (loop[:3, :3].flatten() @ rigid.cross_matrix(rigid.identity(3, pose.device)).flatten(1).T) / 2
    pose = poses[0] @ rigid.from_twist(torch.cat([turn, loop[:3, 3]]) / -2)

    inside = cells_inside(levels.coarse_inside)
    cells = lattice(inside.shape[1:], CELL, pose.device).view(1, -1, 3).expand(2, -1, -1)
    inside = inside.flatten(1).float()
    signs = image_signs(patches, comparison, poses, torch.cat([cells, inside[..., None]], 2), RADIUS)
    signs["overlap"] = ((_lands_inside(levels, poses, cells) * inside).sum(1) / inside.sum(1).clamp(min=1)).amax()
    return pose, signs


def _match_signs(
    levels: Levels, matches: Matches, pose: Tensor, candidates: Tensor, rival: Tensor
) -> dict[str, Tensor]:
    votes = agreement(torch.cat([pose[None], candidates]), matches.fixed, matches.moving, TOLERANCE).sum(1)
    lands = _lands_inside(levels, _both_ways(pose), torch.stack([matches.fixed, matches.moving]))
    possible = lands[0].where(matches.forward, lands[1]).sum()
    return {
        "inliers": votes[0],
        "inlier_share": votes[0] / (possible + 10),
        "inlier_lead": 1 - (votes[1:] * rival).amax() / votes[0].clamp(min=1),
    }


def _lands_inside(levels: Levels, poses: Tensor, points: Tensor) -> Tensor:
    """(2, n): whether each volume's points fall in the other's sector."""
    return sample(levels.coarse_inside.flip(0)[:, None].float(), rigid.apply(poses, points), 2, "nearest")[:, 0]


def _both_ways(pose: Tensor) -> Tensor:
    return torch.stack([pose, rigid.invert(pose)])


def _swapped(image: Image) -> Image:
    return Image(image.grey.flip(0), image.step)
