"""The image objects of SimpleITK, ITK, nibabel, MONAI and TorchIO. They are known by class, and never imported."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from usreg.errors import InputError
from usreg.files.itk_bridge import affine_from_image, affine_from_itk, values_from_image
from usreg.files.read import sequence_from
from usreg.files.sequence import Sequence
from usreg.files.stored import Stored, as_grey_frames, grey_from_colour
from usreg.volume import FLIP

_MILLIMETRES = {"meter": 1000.0, "micron": 1e-3}
_SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}


def sequence_from_object(image: object, name: str) -> Sequence | None:
    """What `read_sequence` gives for the image's file, or None for an object of no known class."""
    for ancestor in type(image).__mro__:
        label = f"{ancestor.__module__.partition('.')[0]}.{ancestor.__name__}"
        if convert := _CONVERTERS.get("itk.ImageBase" if label.startswith("itk.itkImageBase") else label):
            return sequence_from(convert(image, name), name)
    return None


def _from_simpleitk(image: Any, name: str) -> Stored:
    frames = as_grey_frames(values_from_image(image), name)
    return Stored(frames, affine_from_image(image), _times(image.GetOrigin(), image.GetSpacing(), len(frames)))


def _from_itk(image: Any, name: str) -> Stored:
    itk, region = sys.modules["itk"], image.GetBufferedRegion()
    size, spacing, origin = tuple(region.GetSize()), tuple(image.GetSpacing()), tuple(image.GetOrigin())
    values = itk.array_from_image(image).reshape(-1, *(*size, 1)[2::-1], image.GetNumberOfComponentsPerPixel())
    affine = affine_from_itk(spacing, origin, itk.array_from_matrix(image.GetDirection()))
    affine[:, 3] = affine @ [*(*region.GetIndex(), 0)[:3], 1]  # a cropped image keeps the indices of the whole
    frames = as_grey_frames(values, name)
    return Stored(frames, affine, _times(origin, spacing, len(frames)))


def _from_nibabel(image: Any, name: str) -> Stored:
    if image.affine is None:
        raise InputError(f"{name}: the nibabel image has no affine")
    voxels = np.asanyarray(image.dataobj)
    colour = voxels.dtype.names
    voxels = np.stack([voxels[channel] for channel in colour], -1) if colour else voxels
    values = voxels.reshape(*(*image.shape, 1, 1)[:4], -1).transpose(3, 2, 1, 0, 4)
    frames = grey_from_colour(values, name) if colour else as_grey_frames(values, name)
    length, time = image.header.get_xyzt_units() if hasattr(image.header, "get_xyzt_units") else ("", "")
    step = float((*image.header.get_zooms(), 0, 0)[3]) * _SECONDS.get(time, 0)
    times = np.arange(len(frames)) * step if len(frames) > 1 and step not in (0, 1) else None
    return Stored(frames, np.diag([_MILLIMETRES.get(length, 1.0)] * 3 + [1.0]) @ image.affine, times)


def _from_monai(image: Any, name: str) -> Stored:
    """Its axes are [channel, i, j, k] once it has a channel, and as its reader left them until then."""
    if getattr(image, "pending_operations", None):
        raise InputError(f"{name}: the MONAI image has lazy transforms pending; apply them first")
    voxels, affine = _array(image.as_tensor()), _array(image.affine)
    if affine.ndim > 2:
        raise InputError(f"{name}: it is a batch of MONAI images; pass one of them, such as batch[0]")
    as_read = tuple(int(side) for side in image.meta.get("spatial_shape", ()))
    dimensions = 2 if len(as_read) == 2 or len(affine) == 3 or voxels.ndim == 2 else 3
    last = image.meta.get("original_channel_dim") in (-1, dimensions) and voxels.shape[:dimensions] == as_read
    if voxels.ndim > dimensions and not last:
        voxels = np.moveaxis(voxels, 0, -1)
    if len(affine) == 3:
        affine = np.insert(np.insert(affine, 2, 0, axis=0), 2, (0, 0, 1, 0), axis=1)
    is_lps = str(image.meta.get("space", "")).endswith("LPS")
    return _from_ijk(
        voxels.reshape(*(*voxels.shape[:dimensions], 1)[:3], -1), FLIP @ affine if is_lps else affine, name
    )


def _from_torchio(image: Any, name: str) -> Stored:
    return _from_ijk(np.moveaxis(_array(image.data), 0, -1), np.asarray(image.affine), name)


def _from_ijk(voxels: np.ndarray, affine: np.ndarray, name: str) -> Stored:
    """`voxels` is [i, j, k, channel]."""
    return Stored(as_grey_frames(voxels.transpose(2, 1, 0, 3)[None], name), affine.astype(np.float64))


def _array(tensor: Any) -> np.ndarray:
    from usreg.compute.backend import to_array

    return to_array(tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor)


def _times(origin: tuple[float, ...], spacing: tuple[float, ...], count: int) -> np.ndarray | None:
    return origin[3] + spacing[3] * np.arange(count) if len(spacing) == 4 and spacing[3] != 1 else None


_CONVERTERS: dict[str, Callable[[Any, str], Stored]] = {
    "SimpleITK.Image": _from_simpleitk,
    "itk.ImageBase": _from_itk,
    "nibabel.SpatialImage": _from_nibabel,
    "monai.MetaTensor": _from_monai,
    "torchio.Image": _from_torchio,
}
