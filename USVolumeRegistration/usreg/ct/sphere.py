"""Directions spread evenly over the sphere, and the nearest of them to any other."""

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import constant, to_floats


class Directions:
    """Unit vectors about `step` radians apart, in rings around z."""

    def __init__(self, step: float, device: torch.device) -> None:
        rings = 2 * round(np.pi / step / 2) + 1
        polar = (np.arange(rings) + 0.5) * np.pi / rings
        counts = np.ceil(2 * np.pi * np.sin(polar) / step).astype(int)
        azimuth = np.concatenate([(np.arange(n) + 0.5) / n for n in counts]) * 2 * np.pi - np.pi
        polar = np.repeat(polar, counts)
        vectors = np.c_[np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
        self.vectors, self.counts = to_floats(vectors, device), to_floats(counts, device)

    def nearest(self, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        ring = z.clamp(-0.99999, 0.99999).acos_().mul_(len(self.counts) / np.pi).long()
        turn = torch.atan2(y, x).mul_(0.9999 / (2 * np.pi)).add_(0.5)
        return turn.mul_(self.counts.take(ring)).add_((self.counts.cumsum(0) - self.counts).take(ring)).long()


@constant
def directions(step: float, device: torch.device) -> Directions:
    return Directions(step, device)
