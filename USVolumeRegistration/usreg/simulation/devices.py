"""Catheters, clips and prosthetic rings inside a body: bright, and casting a shadow."""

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
    clip_mm: float = 0.0
    """The radius of a clip at the tip."""

    def tissue(self, points: Tensor) -> Tissue:
        entry, tip = (to_floats(end[:, None], points.device) for end in (self.entry, self.tip))
        flat = points.reshape(-1, 3).T
        distance = distance_to_segment(flat, entry, tip) - self.radius_mm
        distance = torch.minimum(distance, (flat - tip).square().sum(0).sqrt() - self.clip_mm)
        return _with_device(self.body.tissue(points), distance.view(points.shape[:-1]))


@dataclass(frozen=True)
class WithRing:
    """An annuloplasty ring, or the frame of a prosthetic valve."""

    body: Anatomy
    centre: np.ndarray
    axis: np.ndarray
    radius_mm: float = 16.0

    def tissue(self, points: Tensor) -> Tissue:
        offsets = points - to_floats(self.centre, points.device)
        along = offsets @ to_floats(self.axis, points.device)
        across = (offsets.square().sum(-1) - along**2).clamp(min=0).sqrt()
        return _with_device(self.body.tissue(points), torch.hypot(along, across - self.radius_mm) - 1.5)


def _with_device(around: Tissue, distance: Tensor) -> Tissue:
    """`distance` is to the device's surface, and negative inside it."""
    share = (0.5 - distance).clamp_(0, 1)
    return Tissue(*(torch.addcmul(was, share, own - was) for was, own in zip(around, MATERIAL, strict=True)))
