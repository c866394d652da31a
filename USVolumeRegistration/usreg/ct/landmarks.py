"""The same anatomical points, marked in both images."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from usreg.ct.points import read_labelled_points
from usreg.errors import InputError
from usreg.scan.inputs import MatrixSource, as_matrix

AS_START = "landmarks"
"""In place of a transform's file, this word starts from the landmarks."""
NARROWEST_MM = 2.0
"""Points that lie this near to one line leave the turn about it open."""
WORST_FIT_MM = 15.0


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Both are (n, 3), RAS mm, in the same order. Three or more pairs can be the `initial` pose of a registration."""

    fixed: np.ndarray
    moving: np.ndarray

    def __post_init__(self) -> None:
        try:
            points = np.array([self.fixed, self.moving], dtype=np.float64)
        except (TypeError, ValueError):
            points = np.empty(0)
        if points.ndim != 3 or points.shape[2] != 3 or not points.size or not np.isfinite(points).all():
            raise InputError("landmarks: expected the same number of finite points in both images, each set as (n, 3)")
        object.__setattr__(self, "fixed", points[0])
        object.__setattr__(self, "moving", points[1])

    @classmethod
    def read(cls, one: str | PathLike[str], other: str | PathLike[str]) -> "Landmarks":
        """The fixed and the moving file. Points are paired by label where they share labels, and otherwise in order."""
        (fixed, labels), (moving, other_labels) = read_labelled_points(Path(one)), read_labelled_points(Path(other))
        if len(fixed) != len(moving) or not len(fixed):
            raise InputError(f"{one} has {len(fixed)} landmarks and {other} has {len(moving)}; mark each in both")
        if not np.isfinite(np.stack([fixed, moving])).all():
            raise InputError(f"{one} or {other} has a landmark whose position is not a number")
        if labels == other_labels or not (set(labels) & set(other_labels)) - {""}:
            return cls(fixed, moving)
        if set(labels) != set(other_labels) or len(set(labels)) < len(labels):
            raise InputError(f"{one} and {other} share only some labels, or repeat one; name each landmark alike")
        return cls(fixed, moving[[other_labels.index(label) for label in labels]])

    @property
    def moving_to_fixed(self) -> np.ndarray:
        """The rigid motion that brings the pairs closest."""
        fixed, moving = (points - points.mean(0) for points in (self.fixed, self.moving))
        if len(fixed) < 3 or min(np.linalg.svd(points)[1][1] for points in (fixed, moving)) < NARROWEST_MM:
            raise InputError("landmarks: a start needs three or more pairs that do not lie on one line")
        left, _, right = np.linalg.svd(fixed.T @ moving)
        matrix = np.eye(4)
        matrix[:3, :3] = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
        matrix[:3, 3] = self.fixed.mean(0) - matrix[:3, :3] @ self.moving.mean(0)
        if (gap := self.errors_mm(matrix).mean()) > WORST_FIT_MM:
            raise InputError(f"landmarks: at best the pairs stay {gap:.0f} mm apart; check their order and their axes")
        return matrix

    def errors_mm(self, transform: MatrixSource) -> np.ndarray:
        """The distance within each pair, once a result or a moving_to_fixed is applied."""
        matrix = as_matrix(transform)
        return np.linalg.norm(self.moving @ matrix[:3, :3].T + matrix[:3, 3] - self.fixed, axis=1)

    def figures(self, transform: MatrixSource) -> dict[str, float]:
        """Under the names that tables and JSON use."""
        before, after = self.errors_mm(np.eye(4)), self.errors_mm(transform)
        return {
            "landmarks": len(after),
            "landmark_error_mm": float(after.mean()),
            "landmark_error_max_mm": float(after.max()),
            "landmark_error_before_mm": float(before.mean()),
        }


def read_pair(fixed: Path | None, moving: Path | None) -> Landmarks | None:
    if fixed and moving:
        return Landmarks.read(fixed, moving)
    if fixed or moving:
        raise InputError("give both the fixed and the moving landmarks, or neither")
    return None


def read_start(initial: Path | None, landmarks: Landmarks | None) -> np.ndarray | None:
    """The moving_to_fixed of a transform's file, or that of the landmarks for the word AS_START."""
    if initial is None or initial.name != AS_START:
        return as_matrix(initial) if initial else None
    if landmarks is None:
        raise InputError("to start from landmarks, give the fixed and the moving ones")
    return landmarks.moving_to_fixed
