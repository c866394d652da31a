"""What ultrasound vendors keep in private DICOM tags."""

from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from usreg.errors import InputError
from usreg.files.stored import Stored

_WAY_IN = {
    "GE Voluson": "save it with wavelet compression off (on the scanner, or again in GE's 4D View), open it with "
    "Slicer's SlicerHeart extension, and save it as NRRD",
    "GE": "on Windows, install GE's Image3dAPI loader (from GE), open the file with Slicer's SlicerHeart extension, "
    "and save it as NRRD",
    "Philips": "export it without colour as Cartesian DICOM, from Philips Ultrasound Workspace or the older QLAB",
    "Samsung": "if it is not compressed, open it with Slicer's RawImageGuess extension, and save it as NRRD",
}
_EXTENSIONS = {".vol": "GE Voluson", ".v00": "GE Voluson", ".4dv": "GE Voluson", ".3dus": "GE", ".mvl": "Samsung"}
_PROPRIETARY = {  # private creator: its group and vendor
    "KRETZ_US": (0x7FE1, "GE Voluson"),
    "GEMS_Ultrasound_MovieGroup_001": (0x7FE1, "GE"),
    "Philips US Imaging DD 033": (0x200D, "Philips"),
}
_PHILIPS_CARTESIAN = "Philips3D"
_CENTIMETRES = 3  # a code of Physical Units, PS3.3 C.8.5.5.1.15


def refuse_proprietary_file(path: Path, name: str) -> None:
    if vendor := _EXTENSIONS.get(path.suffix.lower()):
        raise _proprietary_error(name, vendor)


def refuse_proprietary(dataset: Dataset, name: str) -> None:
    """In these files the standard pixels are a screenshot, and the volume is in a private tag.

    2D recordings have those tags too, and are told apart by a region that is calibrated as a 2D image of tissue.
    """
    if "SpacingBetweenSlices" in dataset or (philips_spacing(dataset) and int(dataset.get("NumberOfFrames") or 1) > 1):
        return
    is_2d = any(region.get("RegionSpatialFormat") == region.get("RegionDataType") == 1 for region in regions(dataset))
    for creator, (group, vendor) in _PROPRIETARY.items():
        if creator in dataset.private_creators(group) and (creator == "KRETZ_US" or not is_2d):
            raise _proprietary_error(name, vendor)


def _proprietary_error(name: str, vendor: str) -> InputError:
    return InputError(f"{name}: it holds proprietary {vendor} (polar) data, not a Cartesian volume; {_WAY_IN[vendor]}")


def regions(dataset: Dataset) -> list[Dataset]:
    """The ultrasound regions whose axes are both lengths, with those of tissue first."""
    spatial = filter(physical_deltas, dataset.get("SequenceOfUltrasoundRegions") or [])
    return sorted(spatial, key=lambda region: region.get("RegionDataType") != 1)


def physical_deltas(dataset: Dataset) -> list[float] | None:
    """Millimetres along (i, j) from an ultrasound region, or None if either of its axes is not a length."""
    units = [dataset.get(f"PhysicalUnits{axis}Direction") for axis in "XY"]
    deltas = [dataset.get(f"PhysicalDelta{axis}") for axis in "XY"]
    return [10 * abs(delta) for delta in deltas] if units == [_CENTIMETRES] * 2 and all(deltas) else None


def philips_spacing(dataset: Dataset) -> list[float] | None:
    """Millimetres along (i, j, k) of a Philips Affiniti volume."""
    values = _private(dataset, 0x200D, "Philips US Imaging DD 036", 0x03)
    return [float(value) for value in values] if values else None


def philips_cartesian_slices(dataset: Dataset) -> int:
    """The number of slices in each frame of a QLAB Cartesian export, or 0 for any other file."""
    return int(_private(dataset, 0x3001, _PHILIPS_CARTESIAN, 0x01, "<u4") or 0)


def read_philips_cartesian(dataset: Dataset, slices: int, count: int) -> Stored:
    """Each DICOM frame is a whole volume. It is placed as SlicerHeart places it, so that transforms carry over."""
    shape = (count, slices, dataset.Rows, dataset.Columns)
    frames = np.frombuffer(dataset.PixelData, f"<u{dataset.BitsAllocated // 8}", np.prod(shape)).reshape(shape).copy()
    in_plane, depth = physical_deltas(dataset), _private(dataset, 0x3001, _PHILIPS_CARTESIAN, 0x03, "<f8")
    times = np.arange(count) * float(dataset.FrameTime) / 1000 if dataset.get("FrameTime") else None
    if not (in_plane and depth):
        return Stored(frames, np.eye(4), times, "the DICOM header states no voxel spacing")
    return Stored(frames, np.diag([*in_plane, 10 * float(depth), 1.0]), times)


def _private(dataset: Dataset, group: int, creator: str, offset: int, dtype: str = "") -> Any:
    """A private tag's value, or None. With implicit VR pydicom may not know its type, and `dtype` then gives it."""
    try:
        value = dataset.get_private_item(group, offset, creator).value
    except KeyError:
        return None
    if isinstance(value, bytes):
        return np.frombuffer(value, dtype)[0] if dtype else value.split(b"\\")
    return value
