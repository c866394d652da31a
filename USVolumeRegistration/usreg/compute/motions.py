"""Rigid motions on the host, as float64 matrices. `rigid` has those on the device."""

import numpy as np


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """Of the upper 3x3 part, which must not mirror."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    return left @ right


def turn_deg(motion: np.ndarray) -> float:
    return float(np.degrees(np.arccos(np.clip((np.trace(motion[:3, :3]) - 1) / 2, -1, 1))))
