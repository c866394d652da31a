"""Poorer images than the simulator makes, so that noise alone does not tell right pairs from wrong ones."""

from dataclasses import replace

import numpy as np
import torch

from usreg import Volume
from usreg.compute.backend import to_array, to_floats
from usreg.compute.grids import blur


def degraded(volume: Volume, severity: float, rng: np.random.Generator) -> Volume:
    """Coarse speckle, haze and patchy drop-out, from none at `severity` 0 to a barely readable image at 1."""
    grey = to_floats(volume.voxels)
    generator = torch.Generator().manual_seed(int(rng.integers(2**31)))

    def field(share: float) -> torch.Tensor:
        noise = blur(torch.randn(grey.shape, generator=generator), share * max(grey.shape))
        return noise / noise.std()

    haze = (grey > 0) * 40 * severity
    grey = (grey + haze) * torch.exp(severity * (0.35 * field(1 / 110) + 0.35 * field(1 / 12)))
    if rng.random() < 0.3:  # a scanner that smooths heavily
        inside, sigma = (grey > 0).float(), max(grey.shape) / 70
        grey = blur(grey, sigma) / blur(inside, sigma).clamp(min=0.1) * inside
    return replace(volume, voxels=to_array(grey))
