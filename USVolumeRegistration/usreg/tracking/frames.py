"""The frames of one heartbeat: on one grid, and by their numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import to_floats
from usreg.compute.grids import lattice, sample
from usreg.errors import InputError
from usreg.scan.inputs import check_one_grid
from usreg.scan.working_grid import Layout, Scan

MOST_FRAMES = 128


class Frames(NamedTuple):
    """A heartbeat as the channels of one image."""

    numbers: list[int]
    grey: Tensor
    """(frames, D, H, W), NaN outside the sector and in a border."""
    to_index: np.ndarray
    """4x4: from RAS mm to (i, j, k)."""
    to_world: np.ndarray
    """4x4: from the points of the grid, as an `Image` takes them."""


def one_loop(scans: Sequence[Scan]) -> list[Scan]:
    """The frames of one recorded heartbeat, all with the widest one's sector."""
    if len(scans) > MOST_FRAMES:
        name = scans[0].volume.name
        raise InputError(f"{name}: {len(scans)} frames; give one heartbeat, at most {MOST_FRAMES} frames")
    check_one_grid([scan.volume for scan in scans])
    widest = max(scans, key=lambda scan: scan.sector.cubic_mm)
    return [replace(scan, sector=widest.sector) for scan in scans]


def on_one_grid(scans: Sequence[Scan], layout: Layout, device: torch.device) -> Tensor:
    """(scans, 2, D, H, W): each one's `Scan.grid`, resampled to where that of the middle scan lies."""
    to_world, grids = scans[len(scans) // 2].to_world(layout), []
    for scan in scans:
        grid, to_own = scan.grid(layout, device), np.linalg.solve(scan.to_world(layout), to_world)
        if not np.allclose(to_own, np.eye(4), atol=0.01):
            points = rigid.apply(to_floats(to_own, device), lattice(layout.shape, 1, device).view(1, -1, 3))
            grid = sample(grid[None], points).view_as(grid)
        grids.append(grid)
    return torch.stack(grids)


def frame_at(numbers: Sequence[float], position: float) -> float:
    """The number that a position among some frames stands for. A half lies midway to the next, or to the first."""
    before, after = numbers[int(position)], numbers[int(position + 0.5) % len(numbers)]
    return before + 0.5 if before % 1 == 0 and (after == before + 1 or after == 0 < before) else before
