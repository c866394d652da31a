"""A 2D ultrasound image against the CT slice in its plane."""

from __future__ import annotations

import time

import numpy as np
import torch

from usreg.backend import run_on, to_floats
from usreg.ct import cascade, reach, verdict
from usreg.ct.inputs import as_ct, as_echo, as_plane
from usreg.ct.probe import Probe, find_probe
from usreg.ct.rays import dense_rays
from usreg.ct.regrid import regrid
from usreg.errors import InputError
from usreg.inputs import VolumeSource, as_volume
from usreg.result import Registration
from usreg.volume import Volume

PARALLEL_DEG = 1.0


def register_slice(us: VolumeSource, ct_slice: VolumeSource, *, device: str = "auto") -> Registration:
    """Find the motion within their plane that lays `ct_slice` over `us`, and judge it.

    As their headers place them, they are up to about 15 mm along each axis and 20 degrees apart.
    """
    echo, ct = as_echo(as_plane(as_volume(us, "ultrasound"))), as_plane(as_ct(ct_slice))
    started = time.perf_counter()
    probe, plan = find_probe(echo), cascade.SLICE
    placed = _on_slice(probe, ct)

    def job(target: torch.device) -> verdict.Finding:
        scene = cascade.Scene(probe, dense_rays(echo, probe, target), regrid(ct, plan.ct_mm, target), plan)
        start = to_floats(placed, target)
        poses = scene.candidates(reach.in_plane(start, scene.mixture, np.radians(plan.search_deg)))
        return verdict.measure(scene, ct, scene.narrow(poses)[0], start)

    finding, where = run_on(device, job)
    return verdict.report(probe, finding, verdict.SLICE_BARS, started, where)


def _on_slice(probe: Probe, ct: Volume) -> np.ndarray:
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
