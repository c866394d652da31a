"""Registering one ultrasound volume to another."""

from __future__ import annotations

import time
from os import PathLike

import numpy as np
import torch

from usreg.backend import run_on
from usreg.estimation import Estimate, Estimator
from usreg.inputs import MatrixSource, VolumeSource, as_matrix
from usreg.options import check_filter
from usreg.result import Registration
from usreg.volume import Volume
from usreg.weights import load_descriptor
from usreg.working_grid import Scan


def register(
    fixed: VolumeSource,
    moving: VolumeSource,
    *,
    filter: str = "bilateral",
    device: str = "auto",
    weights: str | PathLike[str] | None = None,
    initial: MatrixSource | None = None,
    fixed_mask: VolumeSource | None = None,
    moving_mask: VolumeSource | None = None,
    search: bool = True,
) -> Registration:
    """Find the rigid motion that lays `moving` over `fixed`, at any rotation, and judge it."""
    check_filter(filter)
    scans = Scan.of(fixed, "fixed", fixed_mask), Scan.of(moving, "moving", moving_mask)
    guess = np.eye(4) if initial is None else as_matrix(initial)
    started = time.perf_counter()

    def job(target: torch.device) -> Estimate:
        return Estimator(load_descriptor(weights, target) if search else None, filter, target).estimate(*scans, guess)

    estimate, where = run_on(device, job)
    return estimate.report(scans[1], time.perf_counter() - started, where)


def warm_up(device: str = "auto") -> None:
    """Load the weights and run each kernel once, so that the first real registration is as quick as the rest."""
    volume = Volume(np.random.default_rng(0).integers(1, 255, (48, 48, 48), np.uint8), np.eye(4))
    register(volume, volume, device=device)
