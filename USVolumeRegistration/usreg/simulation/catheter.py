"""A catheter inside a body: a bright line that casts a shadow."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_floats
from usreg.simulation.heart import distance_to_segment
from usreg.simulation.tissue import Anatomy, Tissue

MATERIAL = (6.0, 3.0, 2.5)


@dataclass(frozen=True)
class WithCatheter:
    body: Anatomy
    entry: np.ndarray
    tip: np.ndarray
    radius_mm: float = 2.0

    def tissue(self, points: Tensor) -> Tissue:
        entry, tip = (to_floats(end[:, None], points.device) for end in (self.entry, self.tip))
        distance = distance_to_segment(points.reshape(-1, 3).T, entry, tip).view(points.shape[:-1])
        share = (self.radius_mm + 0.5 - distance).clamp_(0, 1)
        around = self.body.tissue(points)
        return Tissue(*(torch.addcmul(was, share, own - was) for was, own in zip(around, MATERIAL, strict=True)))
