"""Speckle filters and the transfer function, for whole volumes at full resolution."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import run_on, to_array, to_tensor
from usreg.errors import InputError
from usreg.options import check_filter
from usreg.scan.bilateral_grid import SIGMA_DOMAIN_MM, SIGMA_RANGE, bilateral_filter
from usreg.scan.inputs import as_ultrasound
from usreg.scan.non_local import STEP, STRENGTH, WINDOW, non_local_means
from usreg.scan.sector import fill_sector
from usreg.scan.transfer import darken_cavity
from usreg.volume import Volume

if TYPE_CHECKING:
    from usreg.scan.inputs import VolumeSource


def bilateral(
    volume: "VolumeSource",
    sigma_range: float = SIGMA_RANGE,
    sigma_domain: float = SIGMA_DOMAIN_MM,
    device: str = "auto",
) -> Volume:
    """Edge-preserving smoothing inside the sector. `sigma_range` is in grey levels of 255, `sigma_domain` in mm."""
    if not (5 <= sigma_range < np.inf and 0 < sigma_domain <= 100):
        raise InputError("sigma_range must be 5 grey levels or more, and sigma_domain above 0 and at most 100 mm")
    volume = as_ultrasound(volume, "ultrasound")
    sigmas = (sigma_domain / volume.spacing[::-1]).tolist()
    return _filtered(volume, device, lambda grey, inside: bilateral_filter(grey, inside, sigmas, sigma_range))


def nlm(
    volume: "VolumeSource", window: int = WINDOW, strength: float = STRENGTH, step: int = STEP, device: str = "auto"
) -> Volume:
    """Non-local means over 3³ patches inside the sector.

    Every `step`-th voxel of a `window`³ neighbourhood is compared: speckle is wider than a voxel, so the ones
    between add little. `strength` is the RMS patch difference, in grey levels of 255, at which a weight is 1/e.
    """
    if window not in range(3, 65, 2) or step not in range(1, window // 2 + 1) or not 0 < strength < np.inf:
        raise InputError("window must be odd, from 3 to 63; step from 1 to half the window; strength above 0")
    volume = as_ultrasound(volume, "ultrasound")
    return _filtered(volume, device, lambda grey, inside: non_local_means(grey, inside, window, strength, step))


def preprocess(volume: "VolumeSource", filter: str = "bilateral", device: str = "auto") -> Volume:
    """The filter with its defaults, then the transfer function that darkens the cavities."""
    check_filter(filter)
    volume = as_ultrasound(volume, "ultrasound")
    return _filtered(volume, device, lambda grey, inside: filter_and_darken(grey, inside, volume.spacing, filter))


def filter_and_darken(grey: Tensor, inside: Tensor, spacing: np.ndarray, filter: str) -> Tensor:
    """`preprocess` for (B, D, H, W) grey levels of 255 and their mask."""
    if filter == "bilateral":
        grey = bilateral_filter(grey, inside, (SIGMA_DOMAIN_MM / spacing[::-1]).tolist())
    elif filter == "nlm":
        grey = non_local_means(grey, inside, WINDOW, step=STEP)
    return darken_cavity(grey.float())


def _filtered(volume: Volume, device: str, operation: Callable[[Tensor, Tensor], Tensor]) -> Volume:
    """Apply an operation on (1, D, H, W) grey levels of 255. uint8 stays uint8; float32 keeps its range."""

    def job(target: torch.device) -> np.ndarray:
        voxels = to_tensor(volume.voxels, target)
        inside = fill_sector(voxels > 0)[None]
        if voxels.dtype == torch.uint8:
            return to_array(operation(voxels[None], inside)[0].round_().to(torch.uint8))
        level = voxels.max() / 255
        return to_array(operation(voxels[None] / level, inside)[0].mul_(level))

    return replace(volume, voxels=run_on(device, job, long_operations=True)[0])
