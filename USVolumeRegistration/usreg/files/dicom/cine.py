"""2D ultrasound as scanners save it: pictures of the screen, one or a cine loop."""

import numpy as np
from pydicom import Dataset

from usreg.files.dicom.geometry import Image
from usreg.files.dicom.vendors import philips_spacing, regions
from usreg.files.screen import cut_to_sector
from usreg.files.stored import Stored

_SLACK = 1.02  # scanners count a region's last pixel in different ways
_FILLED = 0.9


def frame_times(dataset: Dataset, count: int) -> np.ndarray | None:
    """Seconds from the first frame."""
    steps = np.ravel(dataset.get("FrameTimeVector") or []).astype(np.float64)
    if len(steps) == count and steps.any():
        return (steps.cumsum() - steps[0]) / 1000
    rate = float(dataset.get("CineRate") or dataset.get("RecommendedDisplayFrameRate") or 0)
    step = float(dataset.get("FrameTime") or 0) / 1000 or (rate and 1 / rate)
    return np.arange(count) * step if step else None


def is_screen(dataset: Dataset, pixels: np.ndarray) -> bool:
    """Whether [image, row, column, channel] are 2D ultrasound images, and not the slices of a volume.

    Volumes are saved with a frame time too, since the standard demands one. But their sector narrows towards an end.
    """
    if dataset.get("Modality") != "US" and "Ultrasound" not in getattr(dataset.get("SOPClassUID"), "name", ""):
        return False
    if len(pixels) == 1:
        return True
    if dataset.get("SpacingBetweenSlices") or philips_spacing(dataset) or frame_times(dataset, len(pixels)) is None:
        return False
    lit = np.count_nonzero(pixels[:, ::4, ::4, 0] > pixels[:, ::4, ::4, 0].min(), axis=(1, 2))
    return bool(np.quantile(lit, 0.1) > 0.6 * lit.max())


def read_screen(dataset: Dataset, pixels: np.ndarray, name: str) -> Stored:
    """Of several panes, as in a biplane view, the first is read."""
    affine, missing = Image(dataset).evenly_spaced(1)
    box, size = _box(dataset), np.array(pixels.shape[1:3])
    if box is not None and (box[1] <= _SLACK * size).all():
        frames = cut_to_sector(pixels, name, (slice(*box[:, 0]), slice(*box[:, 1])))
    else:
        frames = cut_to_sector(pixels, name)
        if box is not None and (factor := _shrunk_by(box, frames.max(axis=0) > 0)):
            affine[:3, :2] *= factor
        elif box is not None:
            missing = "its calibrated region does not fit its pixels, as if it had been resized or cropped"
    return Stored(frames[:, None], affine, frame_times(dataset, len(frames)) if len(frames) > 1 else None, missing)


def _box(dataset: Dataset) -> np.ndarray | None:
    """[[top, left], [bottom, right]] of the calibrated region, with the second corner just outside it."""
    for region in regions(dataset)[:1]:
        corners = [region.get(f"RegionLocation{corner}") for corner in ("MinY0", "MinX0", "MaxY1", "MaxX1")]
        if None not in corners and corners[2] > corners[0] and corners[3] > corners[1]:
            return np.reshape(corners, (2, 2)) + np.array([[0], [1]])
    return None


def _shrunk_by(box: np.ndarray, sector: np.ndarray) -> int | None:
    """The whole factor by which an export has shrunk the pixels and not the region, if the sector bears it out."""
    low, high = np.array([np.flatnonzero(sector.any(axis))[[0, -1]] for axis in (1, 0)]).T
    for factor in (2, 3, 4):
        start, stop = box / factor
        margin = 0.03 * (stop - start)
        inside = (low >= start - margin).all() and (high <= stop + margin).all()
        if inside and (high - low >= _FILLED * (stop - start)).all():
            return factor
    return None
