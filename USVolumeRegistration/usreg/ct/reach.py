"""Where the probe can be: the apexes and rotations that a search tries."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import constant, to_floats
from usreg.compute.grids import lattice
from usreg.ct.esophagus import CentreLine
from usreg.ct.sphere import directions
from usreg.scan.regrid import Grid

OFF_LINE_MM = 7.0
BEAM_TILT_DEG, BEAM_TILT_2D_DEG = 56.0, 33.0
"""How far from perpendicular to the esophagus the beam may lie. Any turn about the beam is tried."""
PLACEMENT_MM, PLACEMENT_DEG = 20.0, 35.0
"""How far off a rough placement may be."""
SLICE_MM, SLICE_DEG = 24.0, 21.0
GROUP_DEG = 45.0


class Reach(NamedTuple):
    apexes: Tensor
    """(A, 3) world points."""
    rotations: Tensor
    """(R, 3, 3): the probe's axes to the world's."""
    step: float
    """Radians between rotations."""
    bars: Callable[[Tensor], Tensor] | None = None
    """(n, 3, 3) rotations -> (n, A), true at the apexes where the probe cannot lie so."""


def along_esophagus(line: CentreLine, grid: Grid, flat: bool, step: float) -> Reach:
    device = grid.values.device
    points, tangents = to_floats(line.points, device), to_floats(line.tangents, device)
    apexes, rotations = voxels_near(points, OFF_LINE_MM, grid), _all_rotations(step, device)

    def excess(rotations: Tensor, tangents: Tensor) -> Tensor:
        return (tangents @ rotations[:, :, 2].T).abs_() - np.sin(
            np.radians(BEAM_TILT_2D_DEG if flat else BEAM_TILT_DEG)
        )

    at_apexes = tangents[torch.cdist(apexes, points).argmin(1)]
    used = rotations[excess(rotations, tangents[::4]).amin(0) <= 0]
    return Reach(apexes, used, step, lambda chosen: excess(chosen, at_apexes).T > 0)


def around_placement(pose: Tensor, grid: Grid, flat: bool, step: float) -> Reach:
    apexes = voxels_near(pose[None, :3, 3], PLACEMENT_MM, grid)
    if flat:  # were the multiplane angle mistaken, a wrong plane would win for want of the right one
        rotations = _all_rotations(step, pose.device)
        return Reach(apexes, rotations[rotations[:, :, 2] @ pose[:3, 2] >= np.cos(np.radians(PLACEMENT_DEG))], step)
    turns = lattice((2 * round(np.radians(PLACEMENT_DEG) / step) + 1,) * 3, step, pose.device).view(-1, 3)
    turns = turns[turns.norm(dim=1) <= np.radians(PLACEMENT_DEG)]
    rotations = pose[:3, :3] @ rigid.from_twist(torch.nn.functional.pad(turns, (0, 3)))[:, :3, :3]
    return Reach(apexes, rotations, step)


def facing(target: Tensor, apexes: Tensor, cone_deg: float, step: float) -> list[Reach]:
    """The apexes in groups that see `target` in about one direction, each with the beams within `cone_deg` of it."""
    aims = torch.nn.functional.normalize(target - apexes, dim=1)
    groups, rotations = (
        directions(np.radians(GROUP_DEG), aims.device).nearest(*aims.T),
        _all_rotations(step, aims.device),
    )
    beams, reaches = rotations[:, :, 2].contiguous(), []
    for group in groups.unique():
        aim = torch.nn.functional.normalize(aims[groups == group].mean(0), dim=0)
        reaches.append(Reach(apexes[groups == group], rotations[beams @ aim >= np.cos(np.radians(cone_deg))], step))
    return reaches


def in_plane(pose: Tensor, grid: Grid, step: float) -> Reach:
    twists = pose.new_zeros(2 * round(np.radians(SLICE_DEG) / step) + 1, 6)
    twists[:, 1] = (torch.arange(len(twists), device=pose.device) - len(twists) // 2) * step
    return Reach(voxels_near(pose[None, :3, 3], SLICE_MM, grid), (pose @ rigid.from_twist(twists))[:, :3, :3], step)


def voxels_near(points: Tensor, radius_mm: float, grid: Grid) -> Tensor:
    """The centres of voxels within `radius_mm` of any of the points, staggered like the atoms of a crystal."""
    to_world = to_floats(grid.to_world, points.device)
    corner = (to_floats(np.array(grid.values.shape[:0:-1]), points.device) - 1) / 2
    indices = rigid.apply(grid.to_indices(), points)
    margin = radius_mm / to_world[:3, :3].norm(dim=0)
    if grid.values.shape[1] == 1:
        margin[2] = 0.5
    ends = zip((indices.amin(0) - margin).ceil().tolist(), (indices.amax(0) + margin).tolist(), strict=True)
    voxels = torch.cartesian_prod(*(torch.arange(low, high, device=points.device) for low, high in ends))
    parity = voxels[:, : 2 if grid.values.shape[1] == 1 else 3] % 2
    centres = rigid.apply(to_world, voxels[(parity == parity[:, :1]).all(1)] - corner)
    return centres[torch.cdist(centres, points).amin(1) <= radius_mm]


@constant
def _all_rotations(step: float, device: torch.device) -> Tensor:
    beams = directions(step, device).vectors[:, None]
    east = torch.nn.functional.normalize(torch.stack([-beams[..., 1], beams[..., 0], 0 * beams[..., 2]], -1), dim=-1)
    count = round(2 * np.pi / step / 1.5)  # a spin moves the rays less than a tilt does
    spins = (torch.arange(count, device=device) + torch.arange(len(beams), device=device)[:, None] % 2 / 2)[..., None]
    x = east * (spins * 2 * np.pi / count).cos() + torch.linalg.cross(beams, east) * (spins * 2 * np.pi / count).sin()
    beams = beams.expand_as(x)
    return torch.stack([x, torch.linalg.cross(beams, x), beams], -1).view(-1, 3, 3)
