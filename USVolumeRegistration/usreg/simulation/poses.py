"""Random rigid motions, as 4x4 float64 matrices."""

import numpy as np


def direction(rng: np.random.Generator) -> np.ndarray:
    vector = rng.standard_normal(3)
    return vector / np.linalg.norm(vector)


def motion(rotation_deg: np.ndarray, shift: np.ndarray, pivot: np.ndarray | None = None) -> np.ndarray:
    """Turn about `pivot` by a rotation vector in degrees, then shift."""
    angle = np.radians(np.linalg.norm(rotation_deg))
    cross = np.cross(np.eye(3), np.radians(rotation_deg))
    matrix = np.eye(4)
    matrix[:3, :3] += np.sinc(angle / np.pi) * cross + np.sinc(angle / (2 * np.pi)) ** 2 / 2 * cross @ cross
    matrix[:3, 3] = shift if pivot is None else shift + pivot - matrix[:3, :3] @ pivot
    return matrix


def behind_left_atrium(rng: np.random.Generator) -> np.ndarray:
    """A mid-esophageal view: the probe's frame to the procedural heart's."""
    spin = motion(np.array([0, 0, rng.uniform(0, 360)]), np.zeros(3))
    return motion(rng.normal((-6, -8, 0), 6), rng.normal((-4, -2, -47), (5, 5, 2))) @ spin


def probe_move(rng: np.random.Generator, degrees: float, shift_mm: float) -> np.ndarray:
    """The new probe frame to the old. The probe stays in the esophagus, so a large turn is mostly about the beam."""
    axis = direction(rng)
    tilt = np.hypot(*axis[:2])
    allowed = min(1.0, np.sin(np.radians(12.5)) / max(np.sin(np.radians(degrees / 2)) * tilt, 1e-9))
    axis = np.array([*axis[:2] * allowed, np.copysign(np.sqrt(1 - (tilt * allowed) ** 2), axis[2])])
    slide = direction(rng) * (1, 1, 0.3)
    return motion(axis * degrees, slide / np.linalg.norm(slide) * shift_mm)
