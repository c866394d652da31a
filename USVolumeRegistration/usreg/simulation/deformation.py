"""Smooth deformation, as a heart shows from one beat to the next."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_floats
from usreg.simulation.tissue import Anatomy, Tissue

WAVES = 12


@dataclass(frozen=True)
class Bent:
    body: Anatomy
    rms_mm: float
    seed: int
    wavelength_mm: float = 90.0

    def at_rest(self, points: Tensor) -> Tensor:
        """Where the tissue at (..., 3) points lies in the body that is not bent."""
        rng = np.random.default_rng([self.seed, 7])
        waves, sways = (to_floats(rng.normal(0, 3**-0.5, (WAVES, 3)), points.device) for _ in range(2))
        phases = points @ waves.T * (2 * np.pi / self.wavelength_mm) + to_floats(
            rng.uniform(0, 7, WAVES), points.device
        )
        return points + torch.sin(phases) @ sways * (self.rms_mm * 2**0.5 / sways.norm())

    def tissue(self, points: Tensor) -> Tissue:
        return self.body.tissue(self.at_rest(points))
