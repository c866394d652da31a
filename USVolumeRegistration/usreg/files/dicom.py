"""DICOM files and series folders. Geometry comes from pydicom, since ITK puts 1 mm in place of what it cannot find."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.misc import is_dicom

from usreg.compute.limits import check_size
from usreg.errors import InputError
from usreg.files import dicom_geometry, dicom_vendors
from usreg.files.formats import IMAGE_READERS, check_name_for_itk
from usreg.files.stored import DAMAGED, Stored, grey_from_colour

# What the two libraries raise when a tag is absent, empty or cut short.
_FAULTS = (
    *(AttributeError, BytesLengthException, EOFError, InvalidDicomError, LookupError),
    *(OSError, RuntimeError, TypeError, ValueError, struct.error),
)


def read_dicom(path: Path, name: str) -> Stored:
    """One DICOM file, or a folder that holds one series."""
    files = [
        file for file in (sorted(path.iterdir()) if path.is_dir() else [path]) if file.is_file() and is_dicom(file)
    ]
    if not files:
        what = "the folder holds no DICOM files" if path.is_dir() else "it is not in a known format"
        raise InputError(f"{name}: {what}; expected {', '.join(IMAGE_READERS)} or DICOM")
    with _faults_as_input_errors(name):
        images = (file for file in files if file.name.upper() != "DICOMDIR")
        datasets: list[Dataset] = [pydicom.dcmread(file, defer_size=1024) for file in images]
        return _read_file(datasets[0], name) if len(datasets) == 1 else _read_series(datasets, name)


@contextmanager
def _faults_as_input_errors(name: str) -> Iterator[None]:
    """The libraries' errors and warnings quote header values, which may identify a patient."""
    try:
        with warnings.catch_warnings(), pydicom.config.disable_value_validation():
            warnings.filterwarnings("ignore", module="pydicom")
            yield
    except InputError:
        raise
    except _FAULTS:
        raise InputError(f"{name}: the DICOM data is truncated or damaged, or holds no image") from None


def _read_file(dataset: Dataset, name: str) -> Stored:
    count = int(dataset.get("NumberOfFrames") or 1)
    if slices := dicom_vendors.philips_cartesian_slices(dataset):
        _check_size(dataset, slices, count, name)
        _check_whole(dataset, slices * count, name)
        return dicom_vendors.read_philips_cartesian(dataset, slices, count)
    dicom_vendors.refuse_proprietary(dataset, name)
    _check_size(dataset, 1, count, name)
    order, affine, times, missing = dicom_geometry.of_file(dataset, count, name)
    _check_size(dataset, order.shape[1], len(order), name)
    return Stored(_pixels(dataset, count, name)[order], affine, times, missing)


def _read_series(datasets: list[Dataset], name: str) -> Stored:
    series = {dataset.get("SeriesInstanceUID") for dataset in datasets}
    if len(series) > 1 or any(int(dataset.get("NumberOfFrames") or 1) > 1 for dataset in datasets):
        raise InputError(f"{name}: the folder holds more than one series or recording; give one of them")
    dicom_vendors.refuse_proprietary(datasets[0], name)
    for dataset in datasets:
        _check_size(dataset, len(datasets), 1, name)
    datasets.sort(key=lambda dataset: int(dataset.get("InstanceNumber") or 0))
    order, affine, missing = dicom_geometry.of_series(datasets, name)
    return Stored(np.concatenate([_pixels(datasets[n], 1, name) for n in order])[None], affine, None, missing)


def _bytes_per_pixel(dataset: Dataset) -> int:
    samples = 2 if dataset.get("PhotometricInterpretation") == "YBR_FULL_422" else dataset.get("SamplesPerPixel", 1)
    return samples * dataset.BitsAllocated // 8


def _check_size(dataset: Dataset, slices: int, frames: int, name: str) -> None:
    check_size(name, (dataset.Columns, dataset.Rows, slices), frames, _bytes_per_pixel(dataset))


def _check_whole(dataset: Dataset, images: int, name: str) -> None:
    """ITK would fill in missing pixels. A compressed file that is cut short has lost its PixelData in pydicom."""
    announced = images * dataset.Rows * dataset.Columns * _bytes_per_pixel(dataset)
    if len(dataset.PixelData) < announced and not dataset.file_meta.TransferSyntaxUID.is_compressed:
        raise InputError(f"{name}: {DAMAGED}: it holds {len(dataset.PixelData):,} of {announced:,} bytes of pixels")


def _pixels(dataset: Dataset, count: int, name: str) -> np.ndarray:
    """[image, row, column], rescaled. SimpleITK decodes them, because pydicom needs plug-ins for most compression."""
    _check_whole(dataset, count, name)
    del dataset.PixelData
    check_name_for_itk(str(dataset.filename))
    pixels = sitk.GetArrayFromImage(sitk.ReadImage(str(dataset.filename), imageIO="GDCMImageIO"))
    channels = np.moveaxis(pixels.reshape(count, dataset.Rows, dataset.Columns, -1), -1, 0)
    return channels[0] if len(channels) == 1 else grey_from_colour(channels, name)
