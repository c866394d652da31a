"""Between the engine's RAS and the LPS of ITK and DICOM."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from usreg.compute.arrays import writable_view
from usreg.errors import InputError
from usreg.volume import FLIP, Volume


def affine_from_grid(
    spacing: ArrayLike, origin: ArrayLike = (0, 0, 0), direction: ArrayLike | None = None
) -> np.ndarray:
    """voxel_to_world (RAS) of a 3D grid as ITK and DICOM state it: `direction` has one column for each of i, j, k."""
    affine = np.eye(4)
    affine[:3, :3] = (np.eye(3) if direction is None else np.asarray(direction)) * np.asarray(spacing)
    affine[:3, 3] = origin
    return FLIP @ affine


def affine_from_image(image: sitk.Image) -> np.ndarray:
    """voxel_to_world (RAS) of an image's first three axes. A 2D image is one voxel of 1 mm thick."""
    dimension = image.GetDimension()
    n = min(dimension, 3)
    direction = np.eye(3)
    direction[:n, :n] = np.reshape(image.GetDirection(), (dimension, dimension))[:n, :n]
    return affine_from_grid((*image.GetSpacing(), 1.0)[:3], (*image.GetOrigin(), 0.0)[:3], direction)


def frames_from_image(image: sitk.Image) -> np.ndarray:
    """The voxels as [frame, k, j, i], with no copy. Frames lie along a fourth axis or in the vector components."""
    # The array owns a second handle on the pixel buffer, so it outlives the image and any in-place change to it.
    voxels = writable_view(sitk.GetArrayViewFromImage(image), owner=sitk.Image(image))
    shape = (*image.GetSize(), 1)[2::-1]
    if image.GetNumberOfComponentsPerPixel() > 1:
        voxels = np.moveaxis(voxels, -1, 0)
    return voxels.reshape(-1, *shape)


def is_grey_as_colour(channels: Sequence[np.ndarray] | np.ndarray) -> bool:
    """Whether these are the RGB or RGBA channels of a grey image."""
    return len(channels) in (3, 4) and all(np.array_equal(channels[0], channels[c], equal_nan=True) for c in (1, 2))


def volume_from_image(image: sitk.Image, name: str = "") -> Volume:
    """A view of the image's voxels, placed in RAS."""
    frames = frames_from_image(image)
    if len(frames) > 1 and not (image.GetDimension() < 4 and is_grey_as_colour(frames)):
        raise InputError(f"{name or 'image'}: expected one grey volume, got {len(frames)} frames or colour channels")
    return Volume(frames[0], affine_from_image(image), name)


def transform_from_matrix(moving_to_fixed: np.ndarray) -> sitk.Transform:
    """ITK's resampling transform (a fixed point to its moving point, LPS) for a 4x4 RAS matrix."""
    fixed_to_moving = FLIP @ np.linalg.inv(moving_to_fixed) @ FLIP
    return sitk.AffineTransform(fixed_to_moving[:3, :3].ravel().tolist(), fixed_to_moving[:3, 3].tolist())


def matrix_from_transform(transform: sitk.Transform, name: str = "transform") -> np.ndarray:
    """moving_to_fixed (4x4, RAS) of any linear ITK transform, whatever its class and centre."""
    if transform.GetDimension() != 3 or not transform.IsLinear():
        raise InputError(f"{name}: expected a linear 3D transform, got a 2D or a deformable one")
    origin, *tips = (np.array(transform.TransformPoint(point)) for point in np.eye(4, 3, -1).tolist())
    fixed_to_moving = np.eye(4)
    fixed_to_moving[:3] = np.column_stack([*(tip - origin for tip in tips), origin])
    if not np.isfinite(fixed_to_moving).all() or abs(np.linalg.det(fixed_to_moving)) < 1e-9:
        raise InputError(f"{name}: the transform cannot be inverted")
    return FLIP @ np.linalg.inv(fixed_to_moving) @ FLIP
