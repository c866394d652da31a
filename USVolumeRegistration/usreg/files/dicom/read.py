"""DICOM files and folders."""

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

from usreg.compute.limits import check_size
from usreg.errors import InputError, is_out_of_memory
from usreg.files.dicom import cine, vendors
from usreg.files.dicom.folder import dicom_files, frame_count, without_strays
from usreg.files.dicom.geometry import NO_SPACING, Image
from usreg.files.dicom.stack import several_series, stack
from usreg.files.formats import IMAGE_READERS, named_for_itk
from usreg.files.itk_bridge import voxels_from_image
from usreg.files.stored import DAMAGED, Stored, grey_from_colour

# What the two libraries raise when a tag is absent, empty or cut short.
_FAULTS = (
    *(AttributeError, BytesLengthException, EOFError, InvalidDicomError, LookupError),
    *(OSError, RuntimeError, TypeError, ValueError, struct.error),
)


def read_dicom(path: Path, name: str) -> Stored:
    """One DICOM file, or a folder that holds one series or the phases of one scan."""
    if not (files := dicom_files(path)):
        vendors.refuse_proprietary_file(path, name)
        what = "the folder holds no DICOM files" if path.is_dir() else "it is not in a known format"
        raise InputError(f"{name}: {what}; expected {', '.join(IMAGE_READERS)} or DICOM")
    with _faults_as_input_errors(name):
        datasets: list[Dataset] = [pydicom.dcmread(file, defer_size=1024, force=True) for file in files]
        datasets = without_strays(datasets, name) if len(datasets) > 1 else datasets
        if len(datasets) == 1 and (slices := vendors.philips_cartesian_slices(datasets[0])):
            count = frame_count(datasets[0])
            _check_size(datasets[0], slices, count, name)
            _check_whole(datasets[0], slices * count, name)
            return vendors.read_philips_cartesian(datasets[0], slices, count)
        vendors.refuse_proprietary(datasets[0], name)
        _check_size(datasets[0], 1, max(map(frame_count, datasets)), name)
        images = [Image(dataset, n) for dataset in datasets for n in range(frame_count(dataset))]
        enhanced = all("PerFrameFunctionalGroupsSequence" in dataset for dataset in datasets)
        if len(images) > 1 and (enhanced or len(images) == len(datasets)):
            if not (images := [image for image in images if image.is_tissue]):
                raise InputError(f"{name}: it holds flow or other data, and no tissue; export the B-mode volume")
            if all(image.position is not None for image in images):
                return _read_placed(images, name)
        return _read_in_order(images, datasets, name)


@contextmanager
def _faults_as_input_errors(name: str) -> Iterator[None]:
    """The libraries' errors and warnings quote header values, which may identify a patient."""
    try:
        with warnings.catch_warnings(), pydicom.config.disable_value_validation():
            warnings.filterwarnings("ignore", module="pydicom")
            yield
    except InputError:
        raise
    except _FAULTS as error:
        if is_out_of_memory(error):
            raise MemoryError from None
        raise InputError(f"{name}: the DICOM data is truncated or damaged, or holds no image") from None


def _read_placed(images: list[Image], name: str) -> Stored:
    volumes, affine, times, index = stack(images, name)
    _check_size(images[0].dataset, len(volumes[0]), len(volumes), name)
    frames = _grey(_gathered(volumes, name), name)
    if times is None and index is None and all(np.array_equal(frames[0], frame) for frame in frames[1:]):
        frames = frames[:1]  # the series was copied into its own folder
    return Stored(frames, affine, times, "" if images[0].in_plane else NO_SPACING, index)


def _read_in_order(images: list[Image], datasets: list[Dataset], name: str) -> Stored:
    """Images that state no positions: a 2D recording, or slices in the order of their numbers."""
    first = datasets[0]
    if len(datasets) > 1 and max(map(frame_count, datasets)) > 1:
        raise several_series(name)
    if len(images) > 1 and first.get("Modality") == "CT":
        raise InputError(f"{name}: its slices state no position, so head and feet cannot be told; export it again")
    pixels = _gathered([images], name)
    if len(datasets) == 1 and cine.is_screen(first, pixels[0]):
        return cine.read_screen(first, pixels[0], name)
    _check_size(first, len(images), 1, name)
    affine, missing = images[0].evenly_spaced(len(images))
    return Stored(_grey(pixels, name), affine, None, missing)


def _grey(pixels: np.ndarray, name: str) -> np.ndarray:
    return pixels[..., 0] if pixels.shape[-1] == 1 else grey_from_colour(pixels, name)


def _gathered(volumes: list[list[Image]], name: str) -> np.ndarray:
    """[frame, k, j, i, channel]. One file is decoded at a time, since a gated CT takes gigabytes."""
    places: dict[int, list[tuple[int, int, Image]]] = {}
    for t, volume in enumerate(volumes):
        for k, image in enumerate(volume):
            places.setdefault(id(image.dataset), []).append((t, k, image))
    frames = np.empty(0)
    for in_file in places.values():
        pixels = _pixels(in_file[0][2].dataset, name)
        if not frames.size:
            frames = np.zeros((len(volumes), len(volumes[0]), *pixels.shape[1:]), pixels.dtype)
        frames = frames.astype(np.result_type(frames, pixels), copy=False)  # each file has a rescaling of its own
        for t, k, image in in_file:
            frames[t, k] = pixels[image.number]
    return frames


def _bytes_per_pixel(dataset: Dataset) -> int:
    samples = 2 if dataset.get("PhotometricInterpretation") == "YBR_FULL_422" else dataset.get("SamplesPerPixel", 1)
    return samples * dataset.BitsAllocated // 8


def _check_size(dataset: Dataset, slices: int, frames: int, name: str) -> None:
    check_size(name, (dataset.Columns, dataset.Rows, slices), frames, _bytes_per_pixel(dataset))


def _check_whole(dataset: Dataset, images: int, name: str) -> None:
    """ITK would fill in missing pixels. A compressed file that is cut short has lost its PixelData in pydicom."""
    announced = images * dataset.Rows * dataset.Columns * _bytes_per_pixel(dataset)
    if len(dataset.PixelData) < announced and not dataset["PixelData"].is_undefined_length:
        raise InputError(f"{name}: {DAMAGED}: it holds {len(dataset.PixelData):,} of {announced:,} bytes of pixels")


def _pixels(dataset: Dataset, name: str) -> np.ndarray:
    """[image, row, column, channel], rescaled. pydicom would need plug-ins to decode most kinds of compression."""
    count = frame_count(dataset)
    _check_whole(dataset, count, name)
    del dataset.PixelData
    with named_for_itk(str(dataset.filename)):
        image = sitk.ReadImage(str(dataset.filename), imageIO="GDCMImageIO")
    return voxels_from_image(image).reshape(count, dataset.Rows, dataset.Columns, -1)
