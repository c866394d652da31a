"""Overlapping volumes as one, without seams, and without one's shadows in the others.

The weights are smooth, so they are worked out on a coarse grid. Only the weighted mean runs at full size.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from torch.nn.functional import max_pool3d

from usreg.compute import rigid
from usreg.compute.backend import CPU, to_array, to_floats, to_tensor
from usreg.compute.grids import blur, lattice, resampler, sample
from usreg.compute.limits import check_size
from usreg.compute.settings import plain_torch
from usreg.compute.threads import half_the_cores, shared_out
from usreg.files.itk_bridge import voxels_from_image
from usreg.scan.working_grid import RMS_GREY, Scan, plan
from usreg.volume import FLIP, Volume

COARSE_VOXELS = 10_000
"""In a sector."""
FEATHER = 2.0
"""The blur, in coarse voxels, over which a view fades towards its rim."""
SHADE_POWER = 4
"""Where a view is half as bright as the brightest, it counts 2 to this power times less."""
BUNDLE = 32
"""Rows along each side of a bundle."""
NAME = "mosaic"


def blend(views: Sequence[Sequence[Scan]], first: Volume) -> Iterator[Volume]:
    """`views[view][frame]`, all in place -> the frames, on the axes of `first`, with the first view's grey scale."""
    boxes = [_boxes(view[0], first) for view in views]
    low, high = np.concatenate(boxes)[:, 0].min(0), np.concatenate(boxes)[:, 1].max(0)
    check_size(NAME, (high - low)[::-1].tolist(), len(views[0]), 1 if first.voxels.dtype == np.uint8 else 4)
    voxel_to_world = first.voxel_to_world @ _shift(low)
    parts = [[tuple(map(slice, *box)) for box in (own - low).tolist()] for own in boxes]
    coarse_mm = (views[0][0].sector.cubic_mm / COARSE_VOXELS) ** (1 / 3)
    steps = np.maximum(coarse_mm / first.spacing[::-1], 1)
    gains = None
    for scans in zip(*views, strict=True):
        with plain_torch(), torch.inference_mode(), half_the_cores():
            coarse = _coarse(scans, voxel_to_world, high - low, steps)
            gains = _gains(coarse) if gains is None else gains  # the same in every frame, or the beat would flicker
            mean = _weighted_mean(scans, _weights(coarse, gains), gains, parts, voxel_to_world, steps)
            voxels = mean.clamp_(max=255).round_().byte() if first.voxels.dtype == np.uint8 else mean
        yield Volume(to_array(voxels), voxel_to_world, NAME)


def _boxes(scan: Scan, first: Volume) -> np.ndarray:
    """(n, 2, 3): the (k, j, i) of `first` at which boxes start and stop that cover the sector, and do not overlap.

    A sector that lies aslant fills a fifth of one box around it. Bundles of rows, each cut to length, waste far less.
    """
    stride = np.maximum((scan.sector.stop - scan.sector.start) // 32, 1)
    cells = np.argwhere(scan.volume.voxels[:: stride[0], :: stride[1], :: stride[2]]) * stride
    to_first = np.linalg.solve(first.voxel_to_world, scan.volume.voxel_to_world)[2::-1]
    places = np.einsum("ab,nb->na", to_first[:, 2::-1], cells) + to_first[:, 3]
    margin = abs(to_first[:, 2::-1]) @ stride
    starts, stops = np.floor(places - margin).astype(int), np.ceil(places + margin).astype(int)
    low, high, side = starts.min(0), stops.max(0), max(BUNDLE, int(margin.max()))
    boxes = []
    for k in range(low[0], high[0], side):
        slab = (starts[:, 0] < k + side) & (stops[:, 0] > k)
        slab_starts, slab_stops = starts[slab], stops[slab]
        for j in range(low[1], high[1], side):
            if (near := (slab_starts[:, 1] < j + side) & (slab_stops[:, 1] > j)).any():
                start, stop = slab_starts[near].min(0), slab_stops[near].max(0)
                boxes.append([np.maximum(start, [k, j, low[2]]), np.minimum(stop, [k + side, j + side, high[2]])])
    return np.array(boxes)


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
    parts: Sequence[Sequence[tuple[slice, ...]]],
    voxel_to_world: np.ndarray,
    steps: np.ndarray,
) -> Tensor:
    shape = [max(part[axis].stop for own in parts for part in own) for axis in range(3)]
    axes = zip(weights.shape[1:], shape, steps.tolist(), strict=True)
    enlarge = [resampler(count, length, 1 / step, 0.6, CPU) for count, length, step in axes]
    total, weight_sum = torch.zeros(shape), torch.full(shape, 1e-20)

    def add(image: sitk.Image, coarse_weight: Tensor, gain: float, part: tuple[slice, ...]) -> None:
        grey = _resampled(image, voxel_to_world, part)
        slices, rows, columns = (matrix[span] for matrix, span in zip(enlarge, part, strict=True))
        weight = rows @ torch.tensordot(slices, coarse_weight, 1) @ columns.T * grey.sign()
        total[part].addcmul_(grey, weight, value=gain)
        weight_sum[part] += weight

    for scan, coarse_weight, gain, own in zip(scans, weights, gains.tolist(), parts, strict=True):
        shared_out(partial(add, scan.volume.to_sitk(), coarse_weight, gain), own, CPU)  # a view's parts do not overlap
    return total.div_(weight_sum)


def _resampled(image: sitk.Image, voxel_to_world: np.ndarray, part: tuple[slice, ...]) -> Tensor:
    """Linear interpolation on a part of the mosaic's grid, with 0 beyond the volume."""
    affine = FLIP @ voxel_to_world @ _shift(np.array([span.start for span in part]))
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    linear = sitk.ResampleImageFilter()
    linear.SetSize([int(span.stop - span.start) for span in part[::-1]])
    linear.SetOutputOrigin(affine[:3, 3].tolist())
    linear.SetOutputSpacing(spacing.tolist())
    linear.SetOutputDirection((affine[:3, :3] / spacing).ravel().tolist())
    linear.SetOutputPixelType(sitk.sitkFloat32)
    linear.SetNumberOfThreads(torch.get_num_threads())
    return to_tensor(voxels_from_image(linear.Execute(image)))
