"""One wide volume, or one wide heartbeat, from views in any order and at any rotation."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
import torch

from usreg.align.estimation import Estimate, Estimator
from usreg.align.weights import SHIPPED, load_descriptor
from usreg.compute.backend import run_on
from usreg.compute.threads import shared_out
from usreg.errors import InputError
from usreg.options import check_filter
from usreg.result import Registration
from usreg.scan.blend import blend
from usreg.scan.inputs import SequenceSource, as_frames, as_ultrasound
from usreg.scan.working_grid import Scan
from usreg.tracking.frames import one_loop
from usreg.tracking.placing import Placer
from usreg.tracking.reference import Reference
from usreg.volume import Volume
from usreg.weights import identify

MOST_RECORDINGS = 32


@dataclass(frozen=True, eq=False)
class Mosaic:
    """In the first recording's coordinates, and with its axes and spacing."""

    frames: tuple[Volume, ...]
    """One for each frame of the first recording if all that fit are heartbeats, and otherwise one."""
    registrations: tuple[Registration, ...]
    """Of each recording to the first, in the order given. One that is not trusted is left out of the mosaic."""

    @property
    def volume(self) -> Volume:
        """The wide volume, or the first frame of the wide heartbeat."""
        return self.frames[0]


def stitch(
    recordings: Sequence[SequenceSource],
    *,
    filter: str = "bilateral",
    device: str = "auto",
    weights: str | PathLike[str] | None = None,
) -> Mosaic:
    """Join overlapping recordings, each a volume or a heartbeat. The options are those of `usreg.register`."""
    check_filter(filter)
    if not isinstance(recordings, list | tuple):
        raise InputError(f"recordings: expected a list of volumes or heartbeats, got {type(recordings).__name__}")
    if not 2 <= len(recordings) <= MOST_RECORDINGS:
        raise InputError(f"recordings: a mosaic takes from 2 to {MOST_RECORDINGS}, got {len(recordings)}")
    sources = [as_frames(source, f"recording {n}") for n, source in enumerate(recordings)]
    started = time.perf_counter()
    loops = [one_loop([Scan.of(as_ultrasound(frame, "recording")) for frame in frames]) for frames in sources]

    def job(target: torch.device) -> tuple[list[Estimate], dict[int, list[int]], dict[int, np.ndarray]]:
        estimator = Estimator(load_descriptor(weights, target), filter, target)
        placer = Placer(shared_out(lambda loop: Reference(loop, estimator).ready(), loops, target))
        return placer.estimates, placer.like_phases(), placer.straightenings()

    (estimates, phases, straightenings), where = run_on(device, job)
    seconds = time.perf_counter() - started
    registrations = tuple(
        Registration.of(found.moving_to_fixed, found.evidence, loop[0].centre, seconds, where).made_with(
            identify(weights or SHIPPED), filter=filter, device=device
        )
        for found, loop in zip(estimates, loops, strict=True)
    )
    used = [n for n, result in enumerate(registrations) if n == 0 or result.trusted]
    moves = {n: registrations[n].moving_to_fixed @ straightenings[n] for n in used}
    views = [
        [replace(loops[n][frame], volume=loops[n][frame].volume.moved(move)) for frame in phases[n]]
        for n, move in moves.items()
    ]
    return Mosaic(tuple(blend(views, loops[0][0].volume)), registrations)
