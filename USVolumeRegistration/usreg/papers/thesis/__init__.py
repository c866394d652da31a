"""The method of Røise (2020): a network regresses an affine map for each patch, and Procrustes joins them."""

from os import PathLike
from pathlib import Path

import numpy as np
import torch

from usreg.align.estimation import Estimate, Estimator
from usreg.papers.thesis.alignment import align
from usreg.papers.thesis.scans import filter_volume
from usreg.papers.thesis.weights import SHIPPED, read
from usreg.scan.working_grid import Scan
from usreg.volume import Volume

__all__ = ["ThesisEstimator"]


class ThesisEstimator:
    def __init__(self, weights: str | PathLike[str] | None, filter: str, device: torch.device) -> None:
        network, self._size = read(Path(weights or SHIPPED), filter)
        self._network, self._filter, self._device = network.to(device).eval(), filter, device

    @torch.no_grad()
    def motion(self, fixed: Volume, moving: Volume) -> np.ndarray:
        """moving_to_fixed, 4x4 in RAS mm, for two volumes from `as_ultrasound` that nearly coincide in space."""
        one, other = (filter_volume(volume, self._filter, self._size, self._device) for volume in (fixed, moving))
        return align(self._network, one, other, self._size)

    def estimate(self, fixed: Scan, moving: Scan, guess: np.ndarray) -> Estimate:
        """The network has no verdict of its own, so the default method's refinement judges its pose."""
        pose = self.motion(fixed.volume, moving.volume.moved(guess)) @ guess
        return Estimator(None, self._filter, self._device).assess(fixed, moving, pose, guess)
