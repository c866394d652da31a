"""Overlapping volumes as one, without seams, and without one's shadows in the others.

The weights are smooth, so they are worked out on a coarse grid. Only the weighted mean runs at full size.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from torch.nn.functional import max_pool3d

from usreg.compute import rigid
from usreg.compute.backend import CPU, to_array, to_floats, to_tensor
from usreg.compute.grids import along_axes, blur, lattice, resampler, sample
from usreg.compute.limits import check_size
from usreg.compute.settings import plain_torch
from usreg.files.itk_bridge import voxels_from_image
from usreg.scan.working_grid import RMS_GREY, Scan, plan
from usreg.volume import FLIP, Volume

COARSE_VOXELS = 10_000
"""In a sector."""
FEATHER = 2.0
"""The blur, in coarse voxels, over which a view fades towards its rim."""
SHADE_POWER = 4
"""Where a view is half as bright as the brightest, it counts 2 to this power times less."""
NAME = "mosaic"


def blend(views: Sequence[Sequence[Scan]]) -> Iterator[Volume]:
    """`views[view][frame]`, all in place -> the frames, with the first view's axes, spacing and grey scale."""
    first = views[0][0].volume
    boxes = [_box(view[0], first) for view in views]
    low, high = np.min([start for start, _ in boxes], 0), np.max([stop for _, stop in boxes], 0)
    check_size(NAME, (high - low)[::-1].tolist(), len(views[0]), 1 if first.voxels.dtype == np.uint8 else 4)
    voxel_to_world = first.voxel_to_world @ _shift(low)
    parts = [tuple(map(slice, start - low, stop - low)) for start, stop in boxes]
    coarse_mm = (views[0][0].sector.cubic_mm / COARSE_VOXELS) ** (1 / 3)
    steps = np.maximum(coarse_mm / first.spacing[::-1], 1)
    gains = None
    for scans in zip(*views, strict=True):
        with plain_torch(), torch.inference_mode():
            coarse = _coarse(scans, voxel_to_world, high - low, steps)
            gains = _gains(coarse) if gains is None else gains  # the same in every frame, or the beat would flicker
            mean = _weighted_mean(scans, _weights(coarse, gains), gains, parts, voxel_to_world, steps)
            voxels = mean.clamp_(max=255).round_().byte() if first.voxels.dtype == np.uint8 else mean
        yield Volume(to_array(voxels), voxel_to_world, NAME)


def _box(scan: Scan, first: Volume) -> tuple[np.ndarray, np.ndarray]:
    """The (k, j, i) of `first` between which the scan's sector lies."""
    voxels = scan.volume.voxels
    stride = np.maximum((scan.sector.stop - scan.sector.start) // 32, 1)
    cells = np.argwhere(voxels[:: stride[0], :: stride[1], :: stride[2]]) * stride
    to_first = np.linalg.solve(first.voxel_to_world, scan.volume.voxel_to_world)[2::-1]
    places = np.einsum("ab,nb->na", to_first[:, 2::-1], cells) + to_first[:, 3]
    margins = np.array(list(product(*zip(-stride, stride, strict=True)))) @ to_first[:, 2::-1].T
    return np.floor(places.min(0) + margins.min(0)).astype(int), np.ceil(places.max(0) + margins.max(0)).astype(int)


def _shift(start: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, 3] = start[::-1]
    return matrix


def _coarse(scans: Sequence[Scan], voxel_to_world: np.ndarray, shape: np.ndarray, steps: np.ndarray) -> Tensor:
    """(views, 2, D, H, W) around the mosaic's middle: grey level times coverage, and coverage."""
    counts = tuple((shape / steps + 3).astype(int).tolist())
    to_world = voxel_to_world @ _shift((shape - 1) / 2) @ np.diag([*steps[::-1], 1])
    grids = []
    for scan in scans:
        layout = plan([scan.volume], [scan.sector], 2 * COARSE_VOXELS)
        to_own = to_floats(np.linalg.solve(scan.to_world(layout), to_world))
        grid = sample(scan.grid(layout, CPU)[None], rigid.apply(to_own, lattice(counts, 1, CPU).view(1, -1, 3)))
        grids.append(grid.view(2, *counts) * to_floats(np.array([scan.sector.rms_grey / RMS_GREY, 1])).view(2, 1, 1, 1))
    return torch.stack(grids)


def _gains(coarse: Tensor) -> np.ndarray:
    """A factor for each view, 1 for the first, so that overlaps are equally bright. Medians pass over the shadows."""
    logs = (coarse[:, 0] / coarse[:, 1]).log().where(coarse[:, 1] > 0.8, torch.nan).flatten(1)
    count = len(logs)
    rows, wanted = [1e-3 * np.eye(count)], [np.zeros(count)]
    for one in range(count):
        for other in range(one):
            ratios = logs[other] - logs[one]
            if len(ratios := ratios[ratios.isfinite()]):
                rows.append(len(ratios) ** 0.5 * (np.eye(count)[[one]] - np.eye(count)[other]))
                wanted.append(len(ratios) ** 0.5 * np.array([float(ratios.median())]))
    return np.exp(np.r_[0, np.linalg.lstsq(np.vstack(rows)[:, 1:], np.concatenate(wanted), rcond=None)[0]])


def _weights(coarse: Tensor, gains: np.ndarray) -> Tensor:
    """(views, D, H, W). A view counts for little near its rim, and where another is brighter all around."""
    feather = (2 * blur(coarse[:, 1], FEATHER) - 0.7).clamp(min=0.01).square()
    grey, coverage = blur(coarse, 1.0).unbind(1)
    bright = grey * to_floats(gains).view(-1, 1, 1, 1) / (coverage + 0.02) + 1e-6
    darkest = -max_pool3d(
        -bright.where(coverage > 0.1, bright.max()), 3, 1, 1
    )  # so that a shadow's edge counts as shadow
    bright = torch.minimum(bright, darkest)
    return feather * ((bright / bright.amax(0)) ** SHADE_POWER + 1e-3)


def _weighted_mean(
    scans: Sequence[Scan],
    weights: Tensor,
    gains: np.ndarray,
    parts: Sequence[tuple[slice, ...]],
    voxel_to_world: np.ndarray,
    steps: np.ndarray,
) -> Tensor:
    shape = [max(part[axis].stop for part in parts) for axis in range(3)]
    axes = zip(weights.shape[1:], shape, steps.tolist(), strict=True)
    enlarge = [resampler(count, length, 1 / step, 0.6, CPU) for count, length, step in axes]
    total, weight_sum = torch.zeros(shape), torch.full(shape, 1e-20)
    for scan, coarse_weight, gain, part in zip(scans, weights, gains.tolist(), parts, strict=True):
        grey = _resampled(scan.volume, voxel_to_world, part)
        weight = along_axes(coarse_weight, [rows[span] for rows, span in zip(enlarge, part, strict=True)])
        weight *= grey.sign()
        total[part].addcmul_(grey, weight, value=gain)
        weight_sum[part] += weight
    return total.div_(weight_sum)


def _resampled(volume: Volume, voxel_to_world: np.ndarray, part: tuple[slice, ...]) -> Tensor:
    """Linear interpolation on a part of the mosaic's grid, with 0 beyond the volume."""
    affine = FLIP @ voxel_to_world @ _shift(np.array([span.start for span in part]))
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image = sitk.Resample(
        volume.to_sitk(),
        [int(span.stop - span.start) for span in part[::-1]],
        outputOrigin=affine[:3, 3].tolist(),
        outputSpacing=spacing.tolist(),
        outputDirection=(affine[:3, :3] / spacing).ravel().tolist(),
        outputPixelType=sitk.sitkFloat32,
    )
    return to_tensor(voxels_from_image(image))
