"""Regions of a 2D image, as boolean arrays."""

import numpy as np
import SimpleITK as sitk

_DIRECTIONS = np.radians(np.arange(-89.75, 90, 0.5))[:, None]


def local_max(image: np.ndarray, radius: int) -> np.ndarray:
    """Over a square around each pixel of the last two axes. For a region, that grows it."""
    for axis in (-1, -2):
        source, image = np.moveaxis(image, axis, 0), image.copy()
        target = np.moveaxis(image, axis, 0)
        for step in range(1, radius + 1):
            np.maximum(target[step:], source[:-step], out=target[step:])
            np.maximum(target[:-step], source[step:], out=target[:-step])
    return image


def thick_parts(region: np.ndarray, radius: int) -> np.ndarray:
    """The parts that a square of this radius fits into."""
    return local_max(~local_max(~region, radius), radius)


def without_gaps(region: np.ndarray, radius: int) -> np.ndarray:
    return ~thick_parts(~region, radius)


def pieces(region: np.ndarray) -> np.ndarray:
    """A number for each connected piece, from 1 for the largest, and 0 outside."""
    labels = sitk.ConnectedComponent(sitk.GetImageFromArray(region.astype(np.uint8)))
    return sitk.GetArrayFromImage(sitk.RelabelComponent(labels))


def hull(region: np.ndarray) -> np.ndarray:
    """The convex hull of a region that is not empty: what lies behind its tangents from the left and the right."""
    rows, (height, width) = np.flatnonzero(region.any(axis=1)), region.shape
    slopes, y, x = np.tan(_DIRECTIONS), np.arange(height), np.arange(width)

    def limit(ends: np.ndarray) -> np.ndarray:
        return ((ends + slopes * rows).max(axis=1, keepdims=True) - slopes * y).min(axis=0)[:, None] + 1e-6

    left, right = region[rows].argmax(axis=1), width - 1 - region[rows, ::-1].argmax(axis=1)
    return (x <= limit(right)) & (-x <= limit(-left)) & ((y >= rows[0]) & (y <= rows[-1]))[:, None]
