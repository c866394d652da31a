"""Bringing volumes of any size, spacing and direction onto like grids: isotropic, right-handed, of one shape.

The working grid's voxel is the unit of length in the rest of the pipeline, and its centre is the origin.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import fast_dtype, to_floats, to_tensor
from usreg.compute.grids import along_axes, lattice, resampler, sample
from usreg.compute.motions import nearest_rotation
from usreg.errors import InputError
from usreg.scan.sector import Survey, erode, fill_sector, survey
from usreg.volume import Volume

SECTOR_VOXELS = 56_000
"""Working voxels in a sector. Tying the scale to the sector, not to millimetres, keeps the cost constant."""
SPACING_STEP = 1.03
"""The spacing is a power of this, so that the volumes of one scanner get the very same grid and work can be reused."""
MOST_VOXELS = 1_500_000
MOST_SIZE_RATIO = 6
MOST_ELONGATION = 100
SHAPE_MULTIPLE = 8
SMOOTHING = 0.7
RMS_GREY = 90.0
"""Every sector is scaled to this level, so that gain and data type make no difference."""
COVERED = 0.5
OVERSAMPLED = 4
"""Where a working voxel is this many voxels wide, every second slice and row is read: speckle is wider than that."""


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    spacing_mm: float


@dataclass(frozen=True)
class Scan:
    """A checked ultrasound volume, where its sector lies, and the user's mask if there is one."""

    volume: Volume
    sector: Survey
    mask: Volume | None = None
    uploaded: Tensor | None = None

    @classmethod
    def of(cls, volume: Volume, mask: Volume | None = None) -> "Scan":
        """`volume` is as from `as_ultrasound`."""
        return cls(volume, survey(volume), mask)

    @property
    def centre(self) -> np.ndarray:
        """Of the sector, as a homogeneous RAS point."""
        return self.volume.voxel_to_world @ [*self.sector.centre[::-1], 1]

    @property
    def side_mm(self) -> float:
        """The longest side of the sector's box."""
        return float(((self.sector.stop - self.sector.start) * self.volume.spacing[::-1]).max())

    @property
    def limit_mm(self) -> float:
        """The largest error that still counts as right."""
        return 0.02 * self.side_mm

    def gap_mm(self, one: np.ndarray, other: np.ndarray) -> float:
        """The RMS distance between where two 4x4 motions put the sector, taken as a ball."""
        difference = one - other
        turning = np.linalg.norm(difference[:3, :3]) * 0.31 * self.sector.cubic_mm ** (1 / 3)
        return float(np.hypot(turning, np.linalg.norm(difference @ self.centre)))

    def on(self, device: torch.device) -> "Scan":
        """This scan with its voxels on `device`, so that several grids cost one upload."""
        if self.uploaded is not None:
            return self
        voxels = to_tensor(self.volume.voxels)
        if device.type == "cuda":  # the host need not wait for a copy from pinned memory
            voxels = voxels.pin_memory()
        return replace(self, uploaded=voxels.to(device, non_blocking=True))

    def to_world(self, layout: Layout) -> np.ndarray:
        return grid_to_world(self.volume, self.sector, layout)

    def grid(self, layout: Layout, device: torch.device) -> Tensor:
        """(2, D, H, W): grey level times coverage, and coverage, which is the share of a voxel inside the sector."""
        grid = _on_grid(self, layout, device)
        return grid if self.mask is None else restricted(grid, self.to_world(layout), self.mask)


def plan(volumes: Sequence[Volume], surveys: Sequence[Survey], sector_voxels: int = SECTOR_VOXELS) -> Layout:
    """One grid that holds any of the sectors."""
    small, large = (pick(range(len(surveys)), key=lambda n: surveys[n].cubic_mm) for pick in (min, max))
    if (ratio := (surveys[large].cubic_mm / surveys[small].cubic_mm) ** (1 / 3)) > MOST_SIZE_RATIO:
        raise InputError(
            f"{volumes[large].name}: its sector is {ratio:.0f} times as wide as that of {volumes[small].name}; "
            "check that the spacing of both is in millimetres"
        )
    boxes = [(s.stop - s.start) * volume.spacing[::-1] for volume, s in zip(volumes, surveys, strict=True)]
    for volume, box in zip(volumes, boxes, strict=True):
        if box.max() > MOST_ELONGATION * box.min():
            sides = " x ".join(f"{side:.3g}" for side in box[::-1])
            raise InputError(f"{volume.name}: its sector measures {sides} mm; check the spacing along each axis")
    extent = np.max(boxes, axis=0)
    typical = np.exp(np.mean([np.log(s.cubic_mm) for s in surveys]))
    spacing = max(typical / sector_voxels, extent.prod() / MOST_VOXELS) ** (1 / 3)
    spacing = SPACING_STEP ** round(log(spacing, SPACING_STEP))
    blocks = np.maximum(np.ceil(extent / spacing / SHAPE_MULTIPLE - 0.6), 2)  # the rim is eroded in any case
    return Layout(tuple(int(n) * SHAPE_MULTIPLE for n in blocks), float(spacing))


def grid_to_world(volume: Volume, found: Survey, layout: Layout) -> np.ndarray:
    """4x4: working grid points to RAS mm. The grid follows the volume's axes, with x reversed if they are mirrored."""
    matrix = np.eye(4)
    directions = volume.voxel_to_world[:3, :3] / volume.spacing * _handedness(volume)
    matrix[:3, :3] = nearest_rotation(directions) * layout.spacing_mm
    matrix[:, 3] = volume.voxel_to_world @ [*(found.start + found.stop - 1)[::-1] / 2, 1]
    return matrix


def _on_grid(scan: Scan, layout: Layout, device: torch.device) -> Tensor:
    volume, found = scan.volume, scan.sector
    voxels = to_tensor(volume.voxels, device) if scan.uploaded is None else scan.uploaded
    steps = layout.spacing_mm / volume.spacing[::-1]
    factors = np.clip(steps + 0.5, 1, (found.stop - found.start) // 2 + 1).astype(int)
    strides = 1 + (factors >= OVERSAMPLED) * np.array([1, 1, 0])
    sums = _bin(voxels, found, factors, strides)
    inside = erode(fill_sector(_nonzero(sums)))  # a bin on the rim is partly empty, and so too dark

    axes = zip(layout.shape, found.stop - found.start, steps * _handedness(volume)[::-1], factors, strides, strict=True)
    matrices = [_axis_matrix(*axis, device) for axis in axes]
    both = sums.new_empty((2, *sums.shape), dtype=fast_dtype(device))
    both[1] = inside.view(torch.uint8)
    torch.mul(sums.mul_(RMS_GREY / found.rms_grey / np.ceil(factors / strides).prod()), both[1], out=both[0])
    grid = along_axes(both, matrices).float()

    directions = volume.voxel_to_world[:3, :3] / volume.spacing
    if abs(directions.T @ directions - np.eye(3)).max() > 1e-3:
        axes_to_world = directions * _handedness(volume) * layout.spacing_mm
        skew = np.linalg.solve(axes_to_world, grid_to_world(volume, found, layout)[:3, :3])
        points = lattice(layout.shape, 1, device).view(1, -1, 3) @ to_floats(skew.T, device)
        grid = sample(grid[None], points).view_as(grid)
    return grid


def restricted(grid: Tensor, to_world: np.ndarray, mask: Volume) -> Tensor:
    """Resampled volumes, as (..., 2, D, H, W), without what lies outside a mask."""
    to_mask = np.linalg.inv(mask.voxel_to_world) @ to_world
    to_mask[:3, 3] -= (np.array(mask.voxels.shape[::-1]) - 1) / 2
    points = rigid.apply(to_floats(to_mask, grid.device), lattice(grid.shape[-3:], 1, grid.device).view(1, -1, 3))
    wanted = to_tensor(mask.voxels != 0, grid.device).float()
    grid = grid * sample(wanted[None, None], points, mode="nearest").view(grid.shape[-3:])
    if not (grid.select(-4, 1) > COVERED).any():
        raise InputError(f"{mask.name}: the mask covers none of the ultrasound sector")
    return grid


def _axis_matrix(length: int, voxels: int, step: float, factor: int, stride: int, device: torch.device) -> Tensor:
    """From `voxels`, in bins of `factor`, to `length` working voxels that are `step` voxels apart."""
    bins, unread = voxels // factor, (factor - 1) % stride
    sigma, offset = max(SMOOTHING * abs(step) / factor, 0.55), ((voxels + unread) / factor - bins) / 2
    return resampler(bins, length, step / factor, sigma, device, fast_dtype(device), offset)


def _handedness(volume: Volume) -> np.ndarray:
    return np.array([np.sign(np.linalg.det(volume.voxel_to_world)), 1, 1])


def _nonzero(sums: Tensor) -> Tensor:
    return sums.sign().to(torch.uint8).view(torch.bool)  # several times faster than a comparison


def _bin(voxels: Tensor, found: Survey, factors: np.ndarray, strides: np.ndarray) -> Tensor:
    """Sums over every `strides`-th voxel of each block. This is the only pass over the full-size volume."""
    (depth, height, width), (k, j, i) = ((found.stop - found.start) // factors).tolist(), factors.tolist()
    rows = (
        voxels[found.start[0] :, found.start[1] :][: depth * k, : height * j]
        .unflatten(1, (height, j))
        .unflatten(0, (depth, k))
    )
    wide = torch.int16 if voxels.dtype == torch.uint8 and 255 * k * j * i < 2**15 else torch.float32

    def total(blocks: Tensor, axis: int) -> Tensor:
        first, *others = blocks.unbind(axis)
        sums = first.to(wide, copy=True, memory_format=torch.contiguous_format)
        for other in others:
            sums += other
        return sums

    sums = total(total(rows[:, :: strides[0], :, :: strides[1]], 1), 2)  # whole rows are added fastest
    runs = total(sums.flatten().unfold(0, i, 1), 1)  # from every voxel on, so that these additions are of rows too
    return runs.as_strided((depth, height, width), (*sums.stride()[:2], i), int(found.start[2])).float()
