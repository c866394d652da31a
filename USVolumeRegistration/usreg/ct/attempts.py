"""Searching with one guess at the scanner's look after another, until a pose is trusted."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_floats
from usreg.ct import echo_model
from usreg.ct.probe import Probe
from usreg.ct.signs import Located
from usreg.result import Registration
from usreg.trust.gate import judge


def first_trusted(
    search: Callable[[Tensor], Tensor], examine: Callable[[Tensor, Tensor], list[Located]], device: torch.device
) -> Located:
    """Search with each set of typical weights in turn, until the best pose is trusted.

    Each attempt keeps the earlier ones' poses, as answers and as rivals.
    """
    poses, found = [], []
    for weights in echo_model.TYPICAL.values():
        typical = to_floats(np.array(weights), device)
        poses.append(search(typical))
        found += examine(torch.cat(poses), typical)
        best = max(found, key=lambda located: located.score)
        if judge(best.evidence).reason_code in ("trusted", "phase-unknown"):
            break
    return best


def report(probe: Probe, located: Located, started: float, device: str) -> Registration:
    matrix, centre = probe.to_world @ np.linalg.inv(located.probe_to_ct), np.append(probe.tissue.mean(0), 1)
    return Registration.of(
        matrix, located.evidence, located.probe_to_ct @ centre, time.perf_counter() - started, device
    )
