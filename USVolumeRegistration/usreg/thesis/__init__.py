"""The method of Røise (2020): a network regresses an affine map for each patch, and Procrustes joins them."""

from os import PathLike
from pathlib import Path

import numpy as np
import torch

from usreg.thesis.alignment import align
from usreg.thesis.scans import make_scan
from usreg.thesis.weights import SHIPPED, read
from usreg.volume import Volume

__all__ = ["thesis_motion"]


@torch.no_grad()
def thesis_motion(
    fixed: Volume, moving: Volume, filter: str, weights: str | PathLike[str] | None, device: torch.device
) -> np.ndarray:
    """moving_to_fixed, 4x4 in RAS mm, for two volumes from `as_ultrasound` that nearly coincide in space."""
    network, size = read(Path(weights or SHIPPED), filter)
    scans = [make_scan(volume, filter, size, device) for volume in (fixed, moving)]
    return align(network.to(device).eval(), scans[0], scans[1], size)
