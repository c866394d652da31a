"""Where the patches of two scans lie, and cutting them out.

A patch is a 4x4 matrix from its own coordinates, -1 to 1, to RAS mm. It is a cube in millimetres whatever the
shape of the volume, so a rotation in its coordinates is a rotation in the patient.
"""

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_array, to_floats
from usreg.compute.grids import along_axes, lattice
from usreg.errors import InputError
from usreg.papers.thesis.scans import PATCH_MM, Filtered, PatchSize

STRIDE = 25 / 128
"""In patch widths."""
LEAST_INSIDE = 0.7
ENOUGH = 16
"""A fitted patch shrinks until this many are kept."""
SHRINKING = 0.93 ** np.arange(12)
LEAST_VOXELS = 8
"""Of a scan, across a patch."""
MOST_ON_AN_AXIS = 24


def place_patches(fixed: Filtered, moving: Filtered, size: PatchSize) -> np.ndarray:
    """(n, 4, 4): the patches, along the fixed volume's axes, that are over 70% inside both sectors."""
    step = max(size.side // 16, 1)
    shape = tuple(-(-length // step) for length in fixed.image.shape[1:])
    points = lattice(shape, step, fixed.image.device).view(-1, 3)
    shared = torch.minimum(*(scan.at(fixed.grid_to_world[None], points)[0, 1] for scan in (fixed, moving))).view(shape)
    spacing = np.linalg.norm(fixed.grid_to_world[:3, :3], axis=0)

    for width_mm in fixed.patch_mm * SHRINKING[: None if size.fitted else 1]:
        widths = width_mm / spacing
        if widths.min() < LEAST_VOXELS:
            break
        centres = _kept_centres(shared, widths / step) * step
        if len(centres) >= (ENOUGH if size.fitted else 1):
            to_grid = np.tile(np.diag([*widths / 2, 1]), (len(centres), 1, 1))
            to_grid[:, :3, 3] = centres
            return fixed.grid_to_world @ to_grid
    patch = "enough patches" if size.fitted else f"a patch of {PATCH_MM:.0f} mm"
    raise InputError(
        f"the part that the two sectors share is too small or too coarse to hold {patch}; "
        "the thesis's method needs volumes that nearly coincide, so use the default method"
    )


def cut(fixed: Filtered, moving: Filtered, in_fixed: np.ndarray, in_moving: np.ndarray, side: int) -> Tensor:
    """(n, 3, S, S, S): fixed grey level, moving grey level, and the sector that they share, outside which all is 0."""
    points = lattice((side,) * 3, 2 / side, fixed.image.device).view(-1, 3)
    grey, coverage = torch.stack([fixed.at(in_fixed, points), moving.at(in_moving, points)], 2).unbind(1)
    inside = (coverage.amin(1, keepdim=True) > 0.5).float()
    return torch.cat([grey / coverage.clamp(min=0.5) * inside, inside], 1).unflatten(2, (side,) * 3)


def _kept_centres(inside: Tensor, widths: np.ndarray) -> np.ndarray:
    """(n, 3) as (x, y, z) from the middle of `inside`, for patches `widths` (x, y, z) of its voxels wide."""
    axes, boxes = [], []
    for length, width in zip(inside.shape, widths[::-1], strict=True):
        stride = max(STRIDE * width, length / MOST_ON_AN_AXIS)
        reach = length / 2 // stride
        axes.append(np.arange(-reach, reach + 1) * stride)
        distance = abs(np.arange(length) - (length - 1) / 2 - axes[-1][:, None])
        boxes.append(to_floats(np.clip(width / 2 + 0.5 - distance, 0, 1) / width, inside.device))
    kept = to_array(along_axes(inside, boxes)) > LEAST_INSIDE
    return np.stack(np.meshgrid(*axes, indexing="ij")[::-1], -1)[kept]
