"""Between the engine's RAS and the LPS of ITK and DICOM."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from usreg.compute.arrays import writable_view
from usreg.errors import InputError
from usreg.volume import FLIP


def affine_from_grid(
    spacing: ArrayLike, origin: ArrayLike = (0, 0, 0), direction: ArrayLike | None = None
) -> np.ndarray:
    """voxel_to_world (RAS) of a 3D grid as ITK and DICOM state it: `direction` has one column for each of i, j, k."""
    affine = np.eye(4)
    affine[:3, :3] = (np.eye(3) if direction is None else np.asarray(direction)) * np.asarray(spacing)
    affine[:3, 3] = origin
    return FLIP @ affine


def affine_from_itk(spacing: Sequence[float], origin: Sequence[float], direction: ArrayLike) -> np.ndarray:
    """voxel_to_world (RAS) of the first three axes of an ITK image. A 2D image is one voxel of 1 mm thick."""
    n = min(len(spacing), 3)
    axes = np.eye(3)
    axes[:n, :n] = np.reshape(direction, (len(spacing), -1))[:n, :n]
    return affine_from_grid((*spacing, 1.0)[:3], (*origin, 0.0)[:3], axes)


def affine_from_image(image: sitk.Image) -> np.ndarray:
    return affine_from_itk(image.GetSpacing(), image.GetOrigin(), image.GetDirection())


def voxels_from_image(image: sitk.Image) -> np.ndarray:
    """SimpleITK's array of the image, with no copy."""
    # The array owns a second handle on the pixel buffer, so it outlives the image and any in-place change to it.
    return writable_view(sitk.GetArrayViewFromImage(image), owner=sitk.Image(image))


def values_from_image(image: sitk.Image) -> np.ndarray:
    """The voxels as [frame, k, j, i, component], with no copy."""
    return voxels_from_image(image).reshape(-1, *(*image.GetSize(), 1)[2::-1], image.GetNumberOfComponentsPerPixel())


def bytes_per_value(reader: sitk.ImageFileReader) -> int:
    return int(sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent())


def is_grey_as_colour(channels: Sequence[np.ndarray] | np.ndarray) -> bool:
    """Whether these are the RGB or RGBA channels of a grey image."""
    return len(channels) in (3, 4) and all(np.array_equal(channels[0], channels[c], equal_nan=True) for c in (1, 2))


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
