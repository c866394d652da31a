"""Where the images of a DICOM file or series lie, in millimetres."""

from typing import Any

import numpy as np
from pydicom import Dataset

from usreg.errors import InputError
from usreg.files.dicom_vendors import philips_spacing, physical_deltas
from usreg.files.itk_bridge import affine_from_grid

_TOLERANCE = 0.1  # of the distance between slices


def of_file(dataset: Dataset, count: int, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, str]:
    """For `count` images in one file: their order as [frame, slice], voxel_to_world, frame times, what is missing."""
    groups = dataset.get("PerFrameFunctionalGroupsSequence") or []
    positions = [_position(group) for group in groups]
    if count == 1 or len(positions) != count or None in positions:
        return np.arange(count)[None], _evenly_spaced(dataset), None, _missing(dataset, count)
    order, affine = _stack(dataset, np.array(positions, dtype=np.float64), name)
    offsets = [_find(group, "TemporalPositionSequence", "TemporalPositionTimeOffset") for group in groups]
    if None in offsets:
        return order, affine, None, _missing(dataset, 1)
    seconds = np.array(offsets, dtype=np.float64)
    order = np.take_along_axis(order, seconds[order].argsort(axis=0, kind="stable"), axis=0)
    return order, affine, seconds[order[:, 0]], _missing(dataset, 1)


def of_series(datasets: list[Dataset], name: str) -> tuple[np.ndarray, np.ndarray, str]:
    """For files of one slice each: their order, voxel_to_world, and what is missing."""
    first, positions = datasets[0], [_position(dataset) for dataset in datasets]
    if None in positions:
        return np.arange(len(datasets)), _evenly_spaced(first), _missing(first, len(datasets))
    order, affine = _stack(first, np.array(positions, dtype=np.float64), name)
    if len(order) > 1:
        raise InputError(f"{name}: the series holds {len(order)} volumes (phases); put one in a folder of its own")
    return order[0], affine, _missing(first, 1)


def _find(dataset: Dataset, macro: str, keyword: str) -> Any:
    """An attribute of a classic image, or of an enhanced image's functional group `macro`."""
    shared, own = (dataset.get(f"{kind}FunctionalGroupsSequence") or [] for kind in ("Shared", "PerFrame"))
    items = [item for group in (dataset, *shared, *own[:1]) for item in group.get(macro) or []]
    return next((value for item in (*items, dataset) if (value := item.get(keyword)) not in (None, "")), None)


def _position(dataset: Dataset) -> Any:
    in_patient = _find(dataset, "PlanePositionSequence", "ImagePositionPatient")
    return in_patient or _find(dataset, "PlanePositionVolumeSequence", "ImagePositionVolume")


def _direction(dataset: Dataset) -> np.ndarray:
    cosines = (
        _find(dataset, "PlaneOrientationSequence", "ImageOrientationPatient")
        or _find(dataset, "PlaneOrientationVolumeSequence", "ImageOrientationVolume")
        or (1, 0, 0, 0, 1, 0)
    )
    i, j = np.array(cosines, dtype=np.float64).reshape(2, 3)
    return np.column_stack([i, j, np.cross(i, j)])


def _in_plane(dataset: Dataset) -> list[float] | None:
    """Millimetres along (i, j). PixelSpacing gives the distance between rows, which is j, first."""
    regions = (physical_deltas(region) for region in dataset.get("SequenceOfUltrasoundRegions") or [])
    pixel_spacing = _find(dataset, "PixelMeasuresSequence", "PixelSpacing")
    stated = philips_spacing(dataset) or next(filter(None, regions), None) or physical_deltas(dataset)
    return stated[:2] if stated else pixel_spacing and [float(pixel_spacing[1]), float(pixel_spacing[0])]


def _between_slices(dataset: Dataset) -> float | None:
    if private := philips_spacing(dataset):
        return private[2]
    stated = (_find(dataset, "PixelMeasuresSequence", key) for key in ("SpacingBetweenSlices", "SliceThickness"))
    return next((abs(float(value)) for value in stated if value), None)


def _missing(dataset: Dataset, slices: int) -> str:
    if not _in_plane(dataset):
        return "the DICOM header states no voxel spacing"
    if slices > 1 and not _between_slices(dataset):
        return "the DICOM header states no spacing between its images, so it may be a 2D clip and not a volume"
    return ""


def _evenly_spaced(dataset: Dataset) -> np.ndarray:
    spacing = (*(_in_plane(dataset) or (1, 1)), _between_slices(dataset) or 1)
    return affine_from_grid(spacing, _position(dataset) or (0, 0, 0), _direction(dataset))


def _stack(dataset: Dataset, positions: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Images that each state a position: their order as [frame, slice], and voxel_to_world with any gantry tilt."""
    direction = _direction(dataset)
    heights = (positions @ direction[:, 2]).round(3)
    slices = len(np.unique(heights))
    if slices == 1:
        raise InputError(f"{name}: its images all lie in one plane, so it is a 2D clip and not a volume")
    uneven = InputError(f"{name}: the slices are not evenly spaced; some may be missing")
    if len(positions) % slices:
        raise uneven
    order = heights.argsort(kind="stable").reshape(slices, -1).T
    first, last = positions[order[0, [0, -1]]]
    direction[:, 2] = (last - first) / (slices - 1)
    if np.abs(positions[order] - np.linspace(first, last, slices)).max() > _TOLERANCE * np.linalg.norm(direction[:, 2]):
        raise uneven
    return order, affine_from_grid((*(_in_plane(dataset) or (1, 1)), 1), first, direction)
