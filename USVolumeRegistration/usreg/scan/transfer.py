"""The grey-level curve that darkens blood and stretches tissue, after Røise (2020)."""

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import constant, to_floats

CURVE = {0: 0, 21: 0, 32: 6, 48: 19, 64: 39, 96: 90, 128: 138, 160: 181, 192: 213, 224: 235, 255: 248}
_STEPS = 8  # table entries for each grey level


@constant
def _table(device: torch.device) -> Tensor:
    return to_floats(np.interp(np.arange(255 * _STEPS + 1) / _STEPS, list(CURVE), list(CURVE.values())), device)


def darken_cavity(grey: Tensor) -> Tensor:
    entries = (grey.clamp(0, 255) * _STEPS + 0.5).int()
    return _table(grey.device).index_select(0, entries.flatten()).view_as(grey)
