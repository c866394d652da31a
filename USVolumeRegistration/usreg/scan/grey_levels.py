"""Bring any grey scale and background to the engine's convention, and refuse what is not ultrasound."""

import numpy as np

from usreg.errors import InputError

_ROWS_A_SIDE = 14
_FEWEST_VOXELS = 100


def clean_ultrasound(voxels: np.ndarray, name: str) -> np.ndarray:
    """C-contiguous uint8 or float32, finite, >= 0, and 0 outside the sector. The same array if it is so already."""
    voxels, low = _as_native(voxels)
    background = _background(voxels)
    if background != 0 or not low >= 0:
        voxels = _zero_the_outside(voxels, background, name)
    rows = _rows(voxels)
    if _count_steps(rows)[0] < _FEWEST_VOXELS:  # rare, so it may look at every voxel
        _check_not_blank(voxels, background, name)
    if _is_label_map(voxels, rows):
        raise InputError(f"{name}: it is a label map or a mask, with flat regions in place of grey levels")
    return voxels


def _as_native(voxels: np.ndarray) -> tuple[np.ndarray, float]:
    """The voxels as uint8 or float32, and their minimum, which is NaN if any is not finite."""
    if voxels.dtype == np.uint8:
        return np.ascontiguousarray(voxels), 0.0
    low, high = float(voxels.min()), float(voxels.max())
    with np.errstate(over="ignore"):
        fits_a_byte = voxels.dtype.kind != "f" and low >= 0 and high <= 255
        voxels = np.ascontiguousarray(voxels, dtype=np.uint8 if fits_a_byte else np.float32)
    return voxels, low if high <= float(np.finfo(np.float32).max) else np.nan


def _rows(voxels: np.ndarray) -> np.ndarray:
    """A sample: whole rows along the last axis, spread evenly over the other two."""
    k, j = (max(1, side // _ROWS_A_SIDE) for side in voxels.shape[:2])
    return np.ascontiguousarray(voxels[k // 2 :: k, j // 2 :: j])


def _background(voxels: np.ndarray) -> float:
    """The value that at least half of the corners share, or 0. A sector never fills the corners beside its apex."""
    k, j, i = (side - 1 for side in voxels.shape)
    corners = voxels[::k, ::j, ::i].ravel().tolist()
    value = max(sorted(corners, key=abs), key=corners.count)
    if value == 0 or not np.isfinite(value) or corners.count(value) < 4:
        return 0.0
    return value if (_rows(voxels) == value).mean() > 0.02 else 0.0


def _zero_the_outside(voxels: np.ndarray, background: float, name: str) -> np.ndarray:
    outside = _seen_from_the_faces(voxels == background)
    outside |= ~np.isfinite(voxels)
    sample = _rows(voxels)[~_rows(outside)]
    black = _black_level(sample, background, name) if sample.size else 0
    cleaned = np.maximum(voxels, voxels.dtype.type(black))
    cleaned -= voxels.dtype.type(black)
    np.copyto(cleaned, 0, where=outside)
    return cleaned


def _seen_from_the_faces(marked: np.ndarray) -> np.ndarray:
    """The marked voxels that a straight run of marked voxels joins to a face: not tissue of the same grey level."""
    seen = np.zeros_like(marked)
    for axis in (0, 1):
        planes, seen_planes = np.moveaxis(marked, axis, 0), np.moveaxis(seen, axis, 0)
        for step in (1, -1):
            run = np.ones_like(planes[0])
            for plane, seen_plane in zip(planes[::step], seen_planes[::step], strict=True):
                run &= plane
                seen_plane |= run
    index = np.arange(marked.shape[2], dtype=np.int16)
    for step in (1, -1):  # along the contiguous axis, argmin is quicker than a sweep
        seen[..., ::step] |= index < marked[..., ::step].argmin(axis=2, keepdims=True).astype(np.int16)
    return seen


def _black_level(sample: np.ndarray, background: float, name: str) -> float:
    """The value of no echo, from a sample of the voxels inside the sector."""
    low, high = float(sample.min()), float(sample.max())
    air = ((sample > -1100) & (sample < -400)).mean() if low < -400 else 0
    if air > 0.01 and (np.abs(sample) < 200).mean() > 0.15 and np.quantile(sample, 0.99) < 3100:
        raise InputError(
            f"{name}: it looks like a CT (Hounsfield units), where ultrasound is expected; to align ultrasound with a "
            "CT, use usreg locate US CT (usreg.locate in Python, Fuse in Slicer)"
        )
    if low < -0.25 * high:  # a signed scale, such as decibels or z-scores, and not just an interpolator's undershoot
        return low
    return background if 0 < background <= low else 0


def _check_not_blank(voxels: np.ndarray, background: float, name: str) -> None:
    filled = np.count_nonzero(voxels)
    if (filled == 0 and background != 0) or (filled == voxels.size and voxels.min() == voxels.max()):
        raise InputError(f"{name}: it is constant: every voxel has the same value")
    if filled < _FEWEST_VOXELS:
        raise InputError(f"{name}: it is empty: {filled or 'no'} voxels hold an echo")


def _count_steps(rows: np.ndarray) -> tuple[int, int]:
    """How often the value changes along the rows, and how often twice running."""
    values = rows.ravel()
    steps = values[1:] != values[:-1]
    return int(np.count_nonzero(steps)), int(np.count_nonzero(steps[1:] & steps[:-1]))


def is_label_map(voxels: np.ndarray) -> bool:
    return _is_label_map(voxels, _rows(voxels))


def _is_label_map(voxels: np.ndarray, rows: np.ndarray) -> bool:
    """Flat regions with sharp borders. Speckle and smooth edges both change from one voxel to the next."""
    steps, runs = _count_steps(rows)
    if runs > 0.5 * steps:
        return False
    values = np.concatenate([_rows(np.moveaxis(voxels, axis, 2)).ravel() for axis in range(3)]).astype(np.float32)
    steps, runs = _count_steps(values)
    if runs > 0.5 * steps or steps == 0:
        return False
    if len(np.unique(values)) <= 12:
        return True
    # Many labels, as against a gentle ramp (steps of one grey level) or enlarged voxels (steps everywhere).
    jumps = np.abs(np.diff(values))
    return bool(np.median(jumps[jumps > 0]) > 1 and steps < 0.15 * np.count_nonzero(values) and runs < 0.25 * steps)
