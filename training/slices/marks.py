"""Rough marks on the public CTs, which come with none. They are model-labelled, on axial slices, in RAS mm."""

import numpy as np

_ESOPHAGI = {
    "lidc-idri-0001": [
        (-22, -5, -227),
        (-17, -21, -205),
        (-14, -35, -184),
        (-15, -42, -162),
        (-18, -39, -142),
        (-12, -38, -120),
    ],
    "lidc-idri-0002": [
        (-5, 20, -253),
        (-2, 5, -231),
        (-3, -10, -210),
        (-2, -13, -189),
        (-7, -12, -168),
        (-7, -22, -146),
    ],
    "lidc-idri-0003": [(20, -10, -326), (18, -18, -304), (20, -29, -283), (18, -38, -261), (10, -44, -219)],
    "aortic-cta": [(-7, 160, 600), (-5, 152, 617), (0, 130, 632), (-3, 122, 648), (-5, 120, 665), (-4, 120, 696)],
}
_HEARTS = {
    "lidc-idri-0001": (-35, 12, -175),
    "lidc-idri-0002": (-15, 45, -212),
    "lidc-idri-0003": (15, 12, -262),
    "aortic-cta": (-22, 180, 655),
}


def public_marks(name: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Points on the esophagus, and the middle of the heart."""
    if name not in _ESOPHAGI:
        return None
    return np.array(_ESOPHAGI[name], float), np.array(_HEARTS[name], float)
