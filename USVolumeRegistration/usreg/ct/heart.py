"""Where the heart is in a CT, roughly. It needs neither contrast, nor the spine, nor the header's axes."""

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import CPU, to_array, to_floats
from usreg.compute.grids import blur, lattice
from usreg.compute.settings import plain_torch
from usreg.scan.regrid import regrid
from usreg.volume import Volume

SURVEY_MM = 6.0
SOFT, CONTRAST, LUNG = (0, 900), (130, 600), (-940, -500)
"""Ranges of Hounsfield units. The air around a patient is below that of lung."""
MASS_MM, LUNG_MM = 24.0, 110.0
"""The heart is solid to about the first distance from its middle, and has lung within the second."""
HEART_MM = 70.0
"""What lies this near to the likeliest place belongs to the same organ."""
RIVAL = 0.3
"""Another organ that is this share as like a heart, such as the dome of the liver, is a candidate too."""
MOST = 3


@plain_torch()
def likely_hearts(ct: Volume) -> np.ndarray:
    """(n, 3) RAS points, likeliest first. In a CT without the heart they are other organs, which no echo will fit."""
    grid = regrid(ct, SURVEY_MM)
    likeness = _likeness(grid.values[0])
    points = rigid.apply(to_floats(grid.to_world), lattice(tuple(likeness.shape), 1, CPU).view(-1, 3))
    left, middles = likeness.flatten() + 1e-12, list[Tensor]()
    while len(middles) < MOST and left.max() >= RIVAL * likeness.max() and left.max() > 0:
        organ = (points - points[left.argmax()]).norm(dim=1) < HEART_MM
        weights = (left - 0.3 * left.max()).clamp(min=0) * organ
        middles.append(weights @ points / weights.sum())
        left = left * ~organ
    return to_array(torch.stack(middles)).astype(np.float64)


def _likeness(units: Tensor) -> Tensor:
    """High in a thick mass of soft tissue, and higher if it holds contrast and lies between the lungs."""
    soft, contrast, lung = (((units > low) & (units < high)).float() for low, high in (SOFT, CONTRAST, LUNG))
    mass, enhanced = blur(torch.stack([soft, contrast]), MASS_MM / SURVEY_MM)
    in_chest = blur(lung, LUNG_MM / 2 / SURVEY_MM).clamp(max=0.15) + 0.01
    return mass**4 * (0.3 + enhanced) * (0.3 + _between(blur(lung, 1.5))) * in_chest


def _between(lung: Tensor) -> Tensor:
    """0 to 1: how surely there is lung to both sides of each voxel, along any one axis."""
    both = []
    for axis, length in enumerate(lung.shape):
        gaps = (torch.arange(length) - torch.arange(length)[:, None]) * SURVEY_MM
        ahead, rows = ((gaps > 0) & (gaps < LUNG_MM)).float(), lung.movedim(axis, -1)
        both.append(torch.minimum(rows @ ahead, rows @ ahead.T).movedim(-1, axis))
    return (torch.stack(both).amax(0) / 2).clamp(max=1)
