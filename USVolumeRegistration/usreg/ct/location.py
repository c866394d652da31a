"""The pose of a 2D or 3D ultrasound image in a CT."""

from __future__ import annotations

import time
from functools import lru_cache
from itertools import product

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from usreg.compute.backend import fast_dtype, run_on, to_floats
from usreg.ct import attempts, cascade, plans, reach, signs
from usreg.ct.esophagus import centre_line
from usreg.ct.inputs import as_ct_frames, as_echo_frames
from usreg.ct.materials import Materials
from usreg.ct.probe import find_probe
from usreg.ct.rays import dense_rays
from usreg.errors import InputError
from usreg.result import Registration
from usreg.scan.inputs import MatrixSource, SequenceSource, as_matrix
from usreg.scan.regrid import regrid
from usreg.trust.ct import IMAGE_BARS, VOLUME_BARS, Phase, Region
from usreg.volume import Volume

SLACK_MM = 8.0
"""How far beyond the searched region a trusted apex may come to rest."""
END_SYSTOLE = 0.4


def locate(
    us: SequenceSource,
    ct: SequenceSource,
    *,
    esophagus: ArrayLike | None = None,
    initial: MatrixSource | None = None,
    phase: float | None = None,
    same_phase: bool = False,
    device: str = "auto",
) -> Registration:
    """Find the rigid motion that lays `ct` over the 2D or 3D ultrasound `us`, and judge it.

    Give `esophagus`, (n, 3) RAS points of the CT, or `initial`, a rough moving_to_fixed. With both, the search is along
    the esophagus and the placement is one more candidate. Of a gated CT, the frame at `phase` (0 to 1 from the R wave)
    is used; without `phase`, the frame that fits best, which `signs["ct_frame"]` names. Of an ultrasound loop, the
    frame that fits best is used, and `signs["us_frame"]` names it; a gated CT's `phase` is then 0 by default.
    """
    if esophagus is None and initial is None:
        raise InputError("locate needs points on the esophagus, or a rough first placement")
    echoes = as_echo_frames(us)
    frames = as_ct_frames(ct, 0 if phase is None and len(echoes) > 1 else phase)
    pairs = list(product(echoes, range(len(frames))))
    known = same_phase or len(pairs) > 1 or phase is not None or len(echoes[0].voxels) > 1
    line = None if esophagus is None else centre_line(esophagus)
    guess = None if initial is None else as_matrix(initial)
    started = time.perf_counter()
    probe = find_probe(echoes[0])
    placed = np.linalg.inv(np.eye(4) if guess is None else guess) @ probe.to_world
    if line is None:
        anchors, radius = placed[None, :3, 3], reach.PLACEMENT_MM
    else:
        anchors, radius = line.points, reach.OFF_LINE_MM
    for frame in frames:
        _check_inside(
            anchors, radius, frame, "the first placement puts the probe" if line is None else "the esophagus is"
        )
    extent = np.ones((1, 1, 3))
    if probe.flat and line is not None:  # a plane across the esophagus reaches less far along it
        extent = np.minimum(np.sqrt((1 - line.tangents**2).clip(0)) + 0.5 * abs(line.tangents), 1)[:, None]
    box = (anchors[:, None] + (probe.far_mm * extent + radius) * list(product((-1, 1), repeat=3))).reshape(-1, 3)
    plan, bars = (plans.IMAGE, IMAGE_BARS) if probe.flat else (plans.VOLUME, VOLUME_BARS)

    def job(target: torch.device) -> signs.Located:
        start, step = to_floats(placed, target), np.radians(plan.search_deg)
        rays_of = lru_cache(1)(lambda number: dense_rays(echoes[number], probe, target))
        grid_of = lru_cache(1)(lambda number: Materials(regrid(frames[number], plan.ct_mm, target, box, fast_dtype(target)), plan))

        @lru_cache(maxsize=2)
        def scene_of(index: int) -> cascade.Scene:
            return cascade.Scene(probe, rays_of(pairs[index][0]), grid_of(pairs[index][1]), plan)

        def search(scene: cascade.Scene, typical: Tensor) -> Tensor:
            if line is None:
                poses = scene.candidates(reach.around_placement(start, scene.materials.coarse, step), typical)
            else:
                poses = scene.candidates(reach.along_esophagus(line, scene.materials.coarse, probe.flat, step), typical)
            return scene.narrow(poses if guess is None else torch.cat([start[None], poses]), typical)

        def measure(index: int, poses: Tensor, typical: Tensor) -> signs.Located:
            scene, (us_frame, ct_frame) = scene_of(index), pairs[index]
            if len(pairs) > 1:
                parts = poses.split(plan.stages[-1].poses)
                poses = torch.cat([scene.narrow(part, typical, slice(-1, None)) for part in parts])
            found = signs.measure(scene, frames[ct_frame], poses, typical, start, bars)
            away = np.linalg.norm(anchors - found.probe_to_ct[:3, 3], axis=1).min()
            evidence = found.evidence.adding(Region(float(max(away - radius - SLACK_MM, 0))), Phase(known))
            evidence = evidence.at(
                ct_frame=ct_frame if len(frames) > 1 else None, us_frame=us_frame if len(echoes) > 1 else None
            )
            return found._replace(evidence=evidence)

        searched = sorted({0, round(END_SYSTOLE * len(pairs))})
        return attempts.first_trusted(
            lambda typical: torch.cat([search(scene_of(index), typical) for index in searched]),
            lambda poses, typical: [measure(index, poses, typical) for index in range(len(pairs))],
            target,
        )

    found, where = run_on(device, job)
    return attempts.report(probe, found, started, where)


def _check_inside(anchors: np.ndarray, radius: float, ct: Volume, what: str) -> None:
    voxels = np.linalg.solve(ct.voxel_to_world, np.c_[anchors, np.ones(len(anchors))].T)[:3].T
    beyond = (voxels - voxels.clip(0, np.array(ct.voxels.shape[::-1]) - 1)) * ct.spacing
    if (np.linalg.norm(beyond, axis=1) < radius).mean() < 0.25:
        raise InputError(f"{ct.name}: {what} outside it; coordinates are RAS mm, and LPS has x and y negated")
