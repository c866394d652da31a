"""Whatever a caller passes, as the volumes and matrices that the engine works on."""

import sys
from collections import abc
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol, cast, runtime_checkable

import numpy as np

from usreg.compute.limits import check_size
from usreg.errors import InputError
from usreg.scan.grey_levels import clean_ultrasound
from usreg.volume import Volume

if TYPE_CHECKING:
    import SimpleITK as sitk

    from usreg.files import Sequence


@runtime_checkable
class HasMotion(Protocol):
    """Such as a `Registration`."""

    @property
    def moving_to_fixed(self) -> np.ndarray: ...


type VolumeSource = str | PathLike[str] | sitk.Image | Volume
"""Or an image of ITK, nibabel, MONAI or TorchIO."""
type SequenceSource = VolumeSource | Sequence | abc.Sequence[VolumeSource]
type MatrixSource = np.ndarray | str | PathLike[str] | sitk.Transform | HasMotion

MIN_SIDE = 8
SIZE_MM = (2.0, 2000.0)
"""The longest side of a volume is far inside this range, and far outside it if metres or µm are taken for mm."""


def as_volume(source: VolumeSource, role: str) -> Volume:
    """Any image as a Volume. `role`, such as "fixed", becomes its name if it has none."""
    if isinstance(source, Volume):
        return source if source.name else replace(source, name=role)
    if isinstance(source, str | PathLike):
        from usreg.files import read_volume

        return read_volume(source)
    frames = _from_library(source, role).frames
    if len(frames) > 1:
        raise InputError(f"{role}: expected one grey volume, got {len(frames)} frames or colour channels")
    return frames[0]


def as_sequence(source: SequenceSource, role: str = "sequence") -> SequenceSource:
    """A file or another library's image as the Sequence that it holds, frame times included. All else as it is."""
    if isinstance(source, Volume | list | tuple):
        return source
    from usreg.files import Sequence, read_sequence

    if isinstance(source, str | PathLike):
        return read_sequence(source).calibrated()
    return source.calibrated() if isinstance(source, Sequence) else _from_library(source, role)


def as_frames(source: SequenceSource, role: str) -> list[Volume]:
    """The volumes of a file, a Sequence, a list or a 4D image. One volume is a list of one."""
    frames: Any = as_sequence(source, role)
    frames = getattr(frames, "frames", frames)
    if not isinstance(frames, list | tuple):
        return [as_volume(frames, role)]
    if not frames:
        raise InputError(f"{role}: the list of volumes is empty")
    return [as_volume(frame, f"{role}, frame {n}" if len(frames) > 1 else role) for n, frame in enumerate(frames)]


def _from_library(source: object, role: str) -> "Sequence":
    from usreg.files.objects import sequence_from_object

    if sequence := sequence_from_object(source, role):
        return sequence
    if hasattr(source, "shape"):
        raise InputError(
            f"{role}: a bare {type(source).__name__} has no spacing or axis order. Pass the image itself, or "
            "usreg.Volume(array, affine) if it is indexed [k, j, i] (SimpleITK, ITK, Slicer), or usreg.Volume(array.T, "
            "affine) if [i, j, k] (nibabel, MONAI, TorchIO); the 4x4 affine takes (i, j, k) to RAS mm"
        )
    raise InputError(
        f"{role}: expected a path, a usreg.Volume, or an image of SimpleITK, ITK, nibabel, MONAI or TorchIO, "
        f"got {type(source).__name__}"
    )


def spread_evenly(count: int, most: int) -> list[int]:
    """The numbers of at most `most` frames, spread over a loop of `count`, from 0."""
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int).tolist()


def check_one_grid(frames: abc.Sequence[Volume]) -> None:
    first = frames[0]
    for frame in frames:
        same_place = np.allclose(frame.voxel_to_world, first.voxel_to_world, atol=1e-3)
        if frame.voxels.shape != first.voxels.shape or not same_place:
            raise InputError(f"{frame.name}: the frames of one loop must share their size and geometry")


def as_ultrasound(source: VolumeSource, role: str) -> Volume:
    """A 3D ultrasound volume: C-contiguous uint8 or float32, finite, never negative, and 0 outside the sector."""
    volume = as_volume(source, role)
    size = volume.voxels.shape[::-1]
    check_size(volume.name, size)
    if min(size) < MIN_SIDE:
        what = "2D, one slice" if min(size) == 1 else "too thin"
        advice = (
            ". Reconstruct a tracked sweep first, export a 3D recording as a Cartesian volume, "
            "or find a 2D image in a CT with usreg locate"
        )
        raise InputError(
            f"{volume.name}: it is {what} ({' x '.join(map(str, size))} voxels); "
            f"a 3D volume needs at least {MIN_SIDE} voxels along each axis{advice if min(size) == 1 else ''}"
        )
    longest = float((volume.spacing * size).max())
    if not SIZE_MM[0] <= longest <= SIZE_MM[1]:
        unit = "metres" if longest < SIZE_MM[0] else "micrometres"
        raise InputError(
            f"{volume.name}: it measures {longest:.3g} mm, so its unit may be {unit}; "
            "give its spacing in millimetres (--spacing, or in Slicer the Volumes module)"
        )
    voxels = clean_ultrasound(volume.voxels, volume.name)
    return volume if voxels is volume.voxels else replace(volume, voxels=voxels)


def as_mask(source: "VolumeSource | None", role: str) -> Volume | None:
    """An image that is not 0 where to look. Of a segmentation, all segments count, or the one in "FILE#NAME"."""
    if source is None:
        return None
    if isinstance(source, str | PathLike):
        from usreg.files.segments import read_mask

        return read_mask(source)
    first, *others = layers = as_frames(source, f"{role} mask")
    check_one_grid(layers)
    return replace(first, voxels=np.any([layer.voxels for layer in layers], axis=0).view(np.uint8)) if others else first


def as_matrix(initial: MatrixSource) -> np.ndarray:
    """A rigid moving_to_fixed (4x4, RAS, mm). Files and SimpleITK transforms are in ITK's convention."""
    name = "initial"
    if isinstance(initial, HasMotion):
        initial = initial.moving_to_fixed
    elif isinstance(initial, str | PathLike):
        from usreg.files import read_transform

        name, initial = str(initial), read_transform(initial)
    elif _is_sitk(initial, "Transform"):
        from usreg.files.itk_bridge import matrix_from_transform

        initial = matrix_from_transform(cast("sitk.Transform", initial), name)
    try:
        matrix = np.array(initial, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"{name}: expected a 4x4 matrix, a transform or a path, got {type(initial).__name__}"
        ) from None
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or not np.allclose(matrix[3], (0, 0, 0, 1)):
        raise InputError(f"{name}: expected a finite 4x4 matrix whose last row is 0 0 0 1")
    left, scales, right = np.linalg.svd(matrix[:3, :3])
    if np.abs(scales - 1).max() > 0.01 or np.linalg.det(matrix[:3, :3]) < 0:
        raise InputError(f"{name}: the transform is not rigid: it scales, shears or mirrors")
    matrix[:3, :3] = left @ right  # a matrix typed with few digits is not quite a rotation
    return matrix


def _is_sitk(value: object, class_name: str) -> bool:
    """isinstance without the import: whoever holds a SimpleITK object has imported it already."""
    return isinstance(value, getattr(sys.modules.get("SimpleITK"), class_name, ()))
