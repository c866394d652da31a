"""A 2D ultrasound image against the CT slice in its plane."""

from __future__ import annotations

import time
from os import PathLike

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import run_on, to_floats
from usreg.ct import attempts, plans, reach
from usreg.ct.inputs import as_ct, as_echo_frames
from usreg.ct.reach import Reach
from usreg.ct.series import Series
from usreg.ct.signs import Located
from usreg.errors import InputError
from usreg.papers import dahman
from usreg.result import Registration
from usreg.scan.echoes import as_plane
from usreg.scan.inputs import SequenceSource, VolumeSource, as_frames
from usreg.scan.probe import Probe, find_probe
from usreg.trust.ct import SLICE_BARS
from usreg.trust.volumes import OtherMethod
from usreg.volume import Volume
from usreg.weights import identify

PARALLEL_DEG = 1.0


def register_slice(
    us: SequenceSource,
    ct_slice: VolumeSource,
    *,
    same_phase: bool = False,
    device: str = "auto",
    weights: str | PathLike[str] | None = None,
) -> Registration:
    """Find the motion within their plane that lays `ct_slice` over `us`, and judge it.

    As their headers place them, they are up to about 15 mm along each axis and 20 degrees apart. With `weights`, the
    motion is that of Dahman's network, and is trusted only if the default method finds and trusts the same one.

    One image cannot show its cardiac phase: `us` must be a loop of a whole heartbeat, or `same_phase` must state that
    it shows the slice's phase.
    """
    echoes = as_echo_frames([as_plane(frame) for frame in as_frames(us, "ultrasound")])
    ct = as_plane(as_ct(ct_slice))
    started = time.perf_counter()
    probe, plan = find_probe(echoes[0]), plans.SLICE
    placed = on_slice(probe, ct)

    def job(target: torch.device) -> Located:
        series, start = Series(probe, echoes, [ct], plan, None, target), to_floats(placed, target)

        def reaches(series: Series, _: Tensor) -> list[Reach]:
            return [reach.in_plane(start, series.search_grid, np.radians(plan.search_deg))]

        found = attempts.find(series, reaches, start, SLICE_BARS, same_phase).located
        if weights is None:
            return found
        network = dahman.load(weights, target)
        echo = echoes[found.evidence.frames.us_frame or 0]
        pose = dahman.register(network, echo, probe.to_world, ct, placed)
        gap = series.scene(0).ruler.between(*to_floats(np.stack([pose, found.probe_to_ct]), target)[:, None])
        return found._replace(probe_to_ct=pose, evidence=found.evidence.adding(OtherMethod(float(gap))))

    found, where = run_on("cpu" if device == "auto" else device, job)  # a GPU is slower at steps this small
    result = attempts.report(probe, found, started, where)
    return result.made_with(None if weights is None else identify(weights), same_phase=same_phase, device=device)


def on_slice(probe: Probe, ct: Volume) -> np.ndarray:
    """The probe's frame, moved straight onto the plane of the slice."""
    normal, (_, up, beam, apex) = ct.voxel_to_world[:3, 2], probe.to_world[:3].T
    angle = np.degrees(np.arccos(min(abs(normal @ up), 1)))
    if angle > PARALLEL_DEG:
        raise InputError(
            f"{ct.name}: its plane is {angle:.0f} degrees from the ultrasound's, and must be parallel to it"
        )
    up = normal * np.sign(normal @ up)
    across = np.cross(up, beam) / np.linalg.norm(np.cross(up, beam))
    placed = np.eye(4)
    placed[:3] = np.c_[across, up, np.cross(across, up), apex - normal * (normal @ (apex - ct.voxel_to_world[:3, 3]))]
    return placed
