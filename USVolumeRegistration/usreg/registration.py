"""Registering one ultrasound recording to another."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from os import PathLike

import numpy as np
import torch

from usreg.align.estimation import Estimate, Estimator
from usreg.align.weights import SHIPPED, load_descriptor
from usreg.compute.backend import run_on
from usreg.errors import InputError
from usreg.options import METHODS, check_filter
from usreg.papers.thesis import ThesisEstimator
from usreg.papers.thesis import weights as thesis_weights
from usreg.result import Registration
from usreg.scan.inputs import MatrixSource, SequenceSource, VolumeSource, as_frames, as_mask, as_matrix, as_ultrasound
from usreg.scan.working_grid import Scan
from usreg.tracking.loops import combine, register_loops
from usreg.volume import Volume
from usreg.weights import identify

type Weights = str | PathLike[str] | None
ESTIMATORS: dict[str, Callable[[Weights, str, torch.device], Estimator | ThesisEstimator]] = {
    "default": lambda weights, filter, device: Estimator(load_descriptor(weights, device), filter, device),
    "local": lambda _weights, filter, device: Estimator(None, filter, device),
    "thesis": ThesisEstimator,
}
"""How each of `options.METHODS` is made from its weights, the filter and the device."""
_SHIPPED = {"default": SHIPPED, "thesis": thesis_weights.SHIPPED}


def register(
    fixed: SequenceSource,
    moving: SequenceSource,
    *,
    method: str = "default",
    filter: str = "bilateral",
    device: str = "auto",
    weights: Weights = None,
    initial: MatrixSource | None = None,
    fixed_mask: VolumeSource | None = None,
    moving_mask: VolumeSource | None = None,
    frames: tuple[Sequence[int], Sequence[int]] | None = None,
) -> Registration:
    """Find the rigid motion that lays `moving` over `fixed`, at any rotation, and judge it.

    Each is a volume or a sequence. Frames of like cardiac phase are paired from the images, unless `frames` lists
    them, fixed then moving. `initial` is one more pose to try. A mask, on any grid, is non-zero where to look.
    """
    check_filter(filter)
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, got {method!r}")
    guess = np.eye(4) if initial is None else as_matrix(initial)
    recordings = [as_frames(fixed, "fixed"), as_frames(moving, "moving")]
    started = time.perf_counter()
    if frames is not None:
        recordings = _chosen(recordings, frames)
    fixed_region, moving_region = as_mask(fixed_mask, "fixed"), as_mask(moving_mask, "moving")
    fixed_scans = [Scan.of(as_ultrasound(frame, "fixed"), fixed_region) for frame in recordings[0]]
    moving_scans = [Scan.of(as_ultrasound(frame, "moving"), moving_region) for frame in recordings[1]]
    paired = frames is not None or len(fixed_scans) == len(moving_scans) == 1

    def job(target: torch.device) -> Estimate:
        estimator = ESTIMATORS[method](weights, filter, target)
        if paired:
            return combine(
                [estimator.estimate(*scans, guess) for scans in zip(fixed_scans, moving_scans, strict=True)],
                moving_scans[0],
            )
        if not isinstance(estimator, Estimator):
            raise InputError(f"the {method} method does not find the cardiac phase; name the frames to pair")
        return register_loops(estimator, fixed_scans, moving_scans, guess)

    estimate, where = run_on(device, job, long_operations=method == "thesis")
    seconds = time.perf_counter() - started
    result = Registration.of(estimate.moving_to_fixed, estimate.evidence, moving_scans[0].centre, seconds, where)
    return result.made_with(
        identify(weights or _SHIPPED[method]) if method in _SHIPPED else None,
        method=method,
        filter=filter,
        device=device,
        initial=None if initial is None else guess,
        fixed_mask=fixed_mask is not None,
        moving_mask=moving_mask is not None,
        frames=frames,
    )


def _chosen(recordings: list[list[Volume]], frames: tuple[Sequence[int], Sequence[int]]) -> list[list[Volume]]:
    if len(frames) != 2 or np.ndim(frames[0]) != 1 or np.shape(frames[0]) != np.shape(frames[1]) or not len(frames[0]):
        raise InputError("frames must be two lists of the same length: the fixed frames, and the moving ones")
    for recording, numbers, role in zip(recordings, frames, ("fixed", "moving"), strict=True):
        for number in numbers:
            if number not in range(len(recording)):
                raise InputError(f"{role}: it has no frame {number}; its frames are 0 to {len(recording) - 1}")
    return [[recording[int(n)] for n in numbers] for recording, numbers in zip(recordings, frames, strict=True)]


def warm_up(device: str = "auto") -> None:
    """Load the weights and run each kernel once, so that the first real registration is as quick as the rest."""
    volume = Volume(np.random.default_rng(0).integers(1, 255, (48, 48, 48), np.uint8), np.eye(4))
    register(volume, volume, device=device)
