"""Rigid motions on the host, as float64 matrices. `rigid` has those on the device."""

import numpy as np


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """Of the upper 3x3 part, which must not mirror."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    return left @ right


def turn_deg(motion: np.ndarray) -> float:
    return float(np.degrees(np.arccos(np.clip((np.trace(motion[:3, :3]) - 1) / 2, -1, 1))))


def made_rigid(matrix: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The rigid motion nearest to a 4x4 mean of several, which puts the homogeneous `centre` in the same place."""
    motion = np.eye(4)
    motion[:3, :3] = nearest_rotation(matrix)
    motion[:3, 3] = (matrix - motion)[:3] @ centre
    return motion
