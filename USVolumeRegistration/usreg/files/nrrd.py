"""NRRD files: which axis is space, colour or time, and in which units. SimpleITK decodes the voxels."""

import re
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from usreg.compute.limits import check_size
from usreg.errors import InputError
from usreg.files.itk_bridge import affine_from_grid, bytes_per_value, voxels_from_image
from usreg.files.nrrd_header import Header
from usreg.files.sequence import Index
from usreg.files.stored import Stored, as_grey_frames, grey_from_colour

_SECONDS = {"": 1.0, "s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3}
_MILLIMETRES = {
    r"|\?+|mm|millimet(er|re)s?": 1.0,
    "cm|centimet(er|re)s?": 10.0,
    "m|met(er|re)s?": 1000.0,
    "[u\u00b5\u03bc]m|microns?|micromet(er|re)s?": 1e-3,
}
_TO_LPS = {"ras": (-1, -1, 1), "right-anterior": (-1, -1, 1), "las": (1, -1, 1), "left-anterior": (1, -1, 1)}
_SPATIAL_KINDS = ("domain", "space", "none", "???", "")


def read_nrrd(path: Path, name: str) -> Stored:
    """Raises LookupError, RuntimeError or ValueError for a damaged file."""
    header = Header.read(path)
    sizes, kinds = header.sizes, [kind.lower() for kind in header.entries("kinds")]
    space = _space_axes(header, kinds)
    others = [axis for axis, size in enumerate(sizes) if axis not in space and size > 1]
    if len(space) < 2 or len(others) > 2:
        raise InputError(f"{name}: its axes are not those of a 2D or 3D image, with or without colour and frames")
    others.sort(key=lambda axis: ("color" not in kinds[axis], kinds[axis] in ("list", "time")))
    colour = len(others) == 2 or any("color" in kinds[axis] for axis in others)
    channels = others[:1] if colour else []
    along = others[len(channels) :]

    values = _voxels(header, path, space, name).T
    order = [*along, *space[::-1], *channels]
    shape = (prod(sizes[axis] for axis in along), *[1, *(sizes[axis] for axis in space[::-1])][-3:], -1)
    values = values.transpose(*order, *set(range(len(sizes))).difference(order)).reshape(shape)
    if colour:
        frames = grey_from_colour(values, name)
    elif along and "vector" in kinds[along[0]] and not _index_field(header, "values"):
        frames = as_grey_frames(values.swapaxes(0, -1), name)
    else:
        frames = values[..., 0]
    affine, missing = _placement(header, space)
    times, index = _clock(header, along[0], len(frames)) if len(frames) > 1 else (None, None)
    return Stored(frames, affine, times, missing, index, header.keys)


def _space_axes(header: Header, kinds: list[str]) -> list[int]:
    """Those with a direction or a spacing. Of four such axes, the last is time."""
    axes = [axis for axis in range(len(header.sizes)) if kinds[axis] in _SPATIAL_KINDS]
    steps = header.vectors("spacedirections" if "spacedirections" in header.fields else "spacings")
    stated = [axis for axis in axes if steps[axis] is not None]
    return (stated if len(stated) > 2 or (stated and "spacedirections" in header.fields) else axes)[:3]


def _voxels(header: Header, path: Path, space: list[int], name: str) -> np.ndarray:
    """With the file's last axis first."""
    with TemporaryDirectory() as folder:
        plain = Path(folder, "voxels.nhdr")
        plain.write_bytes(header.for_voxels_alone(path))
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(plain))
        reader.SetImageIO("NrrdImageIO")
        reader.ReadImageInformation()
        count = prod(size for axis, size in enumerate(header.sizes) if axis not in space)
        check_size(name, [header.sizes[axis] for axis in space], count, bytes_per_value(reader))
        return voxels_from_image(reader.Execute()).reshape(header.sizes[::-1])


def _placement(header: Header, space: list[int]) -> tuple[np.ndarray, str]:
    """voxel_to_world in mm, and what is missing."""
    steps, origin, missing = np.eye(3), np.zeros(3), ""
    directions, spacings, corners = map(header.vectors, ("spacedirections", "spacings", "axismins"))
    for column, axis in enumerate(space):
        if (direction := directions[axis]) is not None:
            steps[:, column] = [*direction, 0][:3]
        elif (spacing := spacings[axis]) is not None:
            steps[column, column] = spacing[0]
            if (corner := corners[axis]) is not None:
                on_node = "node" in (header.entries("centers")[axis], header.entries("centerings")[axis])
                origin[column] = corner[0] + (0 if on_node else spacing[0] / 2)
        else:
            missing = "the header states no voxel spacing"
    if (stated := header.vectors("spaceorigin")[0]) is not None:
        origin[:] = [*stated, 0][:3]

    units = header.entries("spaceunits")[:3] if "spaceunits" in header.fields else None
    for row, unit in enumerate(units or [header.entries("units")[axis] for axis in space]):
        scale = next((mm for words, mm in _MILLIMETRES.items() if re.fullmatch(words, unit.lower())), None)
        if scale is None:
            missing = f"the header's unit of length is {unit[:12]!r}, and not m, cm, mm or µm"
        steps[row], origin[row] = steps[row] * (scale or 1), origin[row] * (scale or 1)
    named = header.fields.get("space", "").lower()
    signs = np.array(next((signs for start, signs in _TO_LPS.items() if named.startswith(start)), (1, 1, 1)))
    steps, origin = signs[:, None] * steps, signs * origin
    if len(space) == 2:
        normal = np.cross(*steps.T[:2])
        steps[:, 2] = normal / (np.linalg.norm(normal) or 1)
    return affine_from_grid(1, origin, steps), missing


def _index_field(header: Header, field: str) -> str:
    """The "values" or "type" of Slicer's index, whichever number it gives the axis."""
    return next((value for key, value in header.keys.items() if re.fullmatch(rf"axis \d index {field}", key)), "")


def _clock(header: Header, axis: int, count: int) -> tuple[np.ndarray | None, Index]:
    """Seconds for each frame, or None where the file only numbers them, and Slicer's index."""
    unit, stated = header.entries("units")[axis], tuple(_index_field(header, "values").split())
    numbers = stated if len(stated) == count else Index.of(count).values
    index = Index(header.entries("labels")[axis] or "frame", unit, numbers, _index_field(header, "type") or "numeric")
    direction, spacing = header.vectors("spacedirections")[axis], header.vectors("spacings")[axis]
    if stated:
        values = index.numbers() if len(stated) == count else None
    elif direction is not None:
        origin, unit = header.vectors("spaceorigin")[0], unit or header.entries("spaceunits")[3]
        values = (0 if origin is None else origin[-1]) + direction[-1] * np.arange(count)
    else:
        values = None if spacing is None else spacing[0] * np.arange(count)
    if values is None or unit not in _SECONDS or (not unit and (values == values.round()).all()):
        return None, index
    return values * _SECONDS[unit], index
