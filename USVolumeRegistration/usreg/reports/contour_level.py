"""The CT value at which its contours are drawn, in pictures and in Slicer's views alike."""

import numpy as np

FAT_EDGE_HU = -30
_MUSCLE_HU, _CONTRAST_HU, _HIGHEST_HU = 50, 150, 200
_BONE_SHARE = 0.08
"""So much of a view can be bright without contrast."""


def contour_level(units: np.ndarray) -> int:
    """Halfway from muscle to the blood among `units`. Without contrast, the only edge is that of the heart's fat.

    The level is capped so that the right heart, which often holds less contrast, is outlined too.
    """
    enhanced = units[units > _CONTRAST_HU]
    if enhanced.size <= _BONE_SHARE * units.size:
        return FAT_EDGE_HU
    return round(min((_MUSCLE_HU + float(np.median(enhanced))) / 2, _HIGHEST_HU))
