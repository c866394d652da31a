"""One heartbeat from the frames of several, in which nothing changes but the heart.

From frame to frame a catheter moves, and so do the shadows and the sector's rim. If a view kept that, a live image
would match the frame with the likest shadows at whatever phase, and the heart's swing would be read as the probe's
motion. So each voxel is fitted as a function of the phase plus a slow one of time, by Gaussian process regression, and
only the first is kept. That also averages out speckle.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from usreg.align.patches import zero_where_nan
from usreg.compute.backend import CPU, to_array, to_floats, to_tensor
from usreg.compute.grids import interpolate, lattice
from usreg.compute.settings import plain_torch
from usreg.scan.sector import fill_sector
from usreg.scan.working_grid import Scan
from usreg.tracking.frames import one_loop
from usreg.tracking.reference import PLANE_VOXELS
from usreg.tracking.steady_part import steady_part
from usreg.volume import Volume

FRAMES = 12
PHASE_REACH, TIME_REACH = 0.3, 0.3
"""Frames look alike within these shares of the whole contraction, and of the whole time."""
VALVES = 0.15
"""Midway, a heart that contracts differs from one that relaxes as by twice this share of the contraction."""
SLOW, NOISE, UNKNOWN = 0.5, 0.2, 100.0
"""Variances, where that over the beat is 1: of the slow change, of speckle, and of a voxel's mean."""
RMS_GREY = 60.0
SHOWN_BY = 0.5
"""A voxel is kept if this share of the frames shows it."""


class MeanBeat(NamedTuple):
    scans: list[Scan]
    """From end-diastole on, in even steps of contraction. Their sector is what most of the frames show."""
    shares: np.ndarray
    likest: np.ndarray
    """For each, the frame at the nearest phase."""
    steady: Volume
    """A mask of the part that live images are fitted to."""


@plain_torch()
def mean_beat(scans: Sequence[Scan], times: np.ndarray, shares: np.ndarray, contracting: np.ndarray) -> MeanBeat:
    """`scans` are in place. Each has its time, its share of the contraction, and whether that is growing."""
    steps = np.arange(FRAMES) * 2 / FRAMES
    even = np.minimum(steps, 2 - steps)
    seen, wanted = _phases((shares - shares.min()) / (np.ptp(shares) + 1e-9), contracting), _phases(even, steps < 1)
    shape, voxel_to_world = _grid(scans[len(scans) // 2])
    recorded = _filled([_resampled(scan, shape, voxel_to_world) for scan in scans], seen)
    grey = to_floats(_weights(seen, times, wanted)) @ recorded
    trends = to_floats(_trend_weights(seen, times)) @ recorded
    steady = steady_part(grey.view(-1, *shape), trends.view(-1, *shape), voxel_to_world)
    voxels = to_array(grey.clamp_(1, 255).nan_to_num_(0).round_().byte()).reshape(FRAMES, *shape)
    frames = [Scan.of(Volume(frame, voxel_to_world, scans[0].volume.name)) for frame in voxels]
    return MeanBeat(one_loop(frames), even, _squared_gaps(wanted, seen).argmin(1), steady)


def _filled(frames: Sequence[Tensor], seen: np.ndarray) -> Tensor:
    """(frames, voxels). Where the probe has wandered off a voxel, frames at like phases stand in."""
    grey = torch.stack(list(frames))
    share = zero_where_nan(grey.new_ones(()), grey).mean(0)
    rim = ((share >= SHOWN_BY) & (share < 1)).nonzero()[:, 0]
    part, alike = grey[:, rim], to_floats(np.exp(-0.5 * _squared_gaps(seen, seen) / (PHASE_REACH / 2) ** 2) + 1e-4)
    grey[:, rim] = part.where(part.isfinite(), (alike @ part.nan_to_num(0)) / (alike @ part.isfinite().float()))
    return grey


def _weights(seen: np.ndarray, times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(wanted, seen): what each frame adds to the image at each wanted phase."""

    def alike(phases: np.ndarray) -> np.ndarray:
        steady = UNKNOWN + np.outer(phases[:, 0] - 0.5, seen[:, 0] - 0.5)  # or the extremes would shrink to the mean
        return steady + np.exp(-0.5 * _squared_gaps(phases, seen) / PHASE_REACH**2)

    moments = times[:, None] / np.ptp(times)
    slow = SLOW * np.exp(-0.5 * _squared_gaps(moments, moments) / TIME_REACH**2)
    return (alike(wanted) + slow.mean(0)) @ np.linalg.inv(alike(seen) + slow + NOISE * np.eye(len(seen)))


def _trend_weights(seen: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(3, seen): the RMS of the linear, square and cubic change with time in what the phase does not explain."""
    curves = np.linalg.qr(np.vander((times - times.mean()) / np.ptp(times), 4, increasing=True))[0].T[1:]
    return curves @ (np.eye(len(seen)) - _weights(seen, times, seen)) / len(seen) ** 0.5


def _phases(shares: np.ndarray, contracting: np.ndarray) -> np.ndarray:
    """(n, 2): points on a loop, which lie as far apart as the frames look different."""
    return np.c_[shares, np.where(contracting, VALVES, -VALVES) * np.sin(np.pi * shares)]


def _squared_gaps(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.square(some[:, None] - others).sum(2)


def _grid(scan: Scan) -> tuple[tuple[int, ...], np.ndarray]:
    """The shape and voxel_to_world of the scan's own grid, made no finer than 2D images need."""
    volume = scan.volume
    steps = np.maximum((scan.sector.cubic_mm / PLANE_VOXELS) ** (1 / 3) / volume.spacing, 1)
    shape = np.ceil(np.array(volume.voxels.shape) / steps[::-1]).astype(int)
    return tuple(shape.tolist()), volume.voxel_to_world @ np.diag([*steps, 1])


def _resampled(scan: Scan, shape: tuple[int, ...], voxel_to_world: np.ndarray) -> Tensor:
    """Flat, and NaN outside the sector."""
    voxels = to_tensor(scan.volume.voxels)
    grey = (voxels * (RMS_GREY / scan.sector.rms_grey)).float().where(fill_sector(voxels > 0), torch.nan)
    to_own = np.linalg.solve(scan.volume.voxel_to_world, voxel_to_world)[:3]
    middle = to_own @ [*(np.array(shape[::-1]) - 1) / 2, 1] + 1  # past the border that is added
    where = to_floats(middle[:, None]).addmm(to_floats(to_own[:, :3]), lattice(shape, 1, CPU).view(-1, 3).T)
    return interpolate(pad(grey, (1,) * 6, value=torch.nan)[None, None], where[None])[0, 0]
