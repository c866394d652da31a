"""The same anatomical points, marked in both images of a row."""

from dataclasses import dataclass

import numpy as np

from usreg.batch.pairs import LANDMARKS, Row
from usreg.ct.points import read_labelled_points
from usreg.errors import InputError


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Both are (n, 3), RAS mm, in the same order."""

    fixed: np.ndarray
    moving: np.ndarray

    @classmethod
    def read(cls, row: Row) -> "Landmarks | None":
        """Points are paired by label where the two files share labels, and otherwise in order."""
        one, other = map(row.path, LANDMARKS)
        if not (one and other):
            if one or other:
                raise InputError(f"give both {' and '.join(LANDMARKS)}, or neither")
            return None
        (fixed, labels), (moving, other_labels) = read_labelled_points(one), read_labelled_points(other)
        if len(fixed) != len(moving) or not len(fixed):
            raise InputError(f"{one} has {len(fixed)} landmarks and {other} has {len(moving)}; mark each in both")
        if not np.isfinite([fixed, moving]).all():
            raise InputError(f"{one} or {other} has a landmark whose position is not a number")
        if labels == other_labels or not (set(labels) & set(other_labels)) - {""}:
            return cls(fixed, moving)
        if set(labels) != set(other_labels) or len(set(labels)) < len(labels):
            raise InputError(f"{one} and {other} share only some labels, or repeat one; name each landmark alike")
        return cls(fixed, moving[[other_labels.index(label) for label in labels]])

    def errors_mm(self, moving_to_fixed: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.moving @ moving_to_fixed[:3, :3].T + moving_to_fixed[:3, 3] - self.fixed, axis=1)
