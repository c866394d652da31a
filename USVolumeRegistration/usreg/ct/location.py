"""The pose of a 2D or 3D ultrasound image in a CT."""

from __future__ import annotations

import time
from itertools import product

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from usreg.compute.backend import run_on, to_floats
from usreg.ct import attempts, plans, reach
from usreg.ct.cascade import Scene
from usreg.ct.esophagus import centre_line
from usreg.ct.inputs import as_ct_frames, as_echo_frames, phase_gaps
from usreg.ct.series import Series
from usreg.ct.signs import Located
from usreg.errors import InputError
from usreg.result import Registration
from usreg.scan.inputs import MatrixSource, SequenceSource, as_matrix, as_sequence
from usreg.scan.probe import find_probe
from usreg.trust.ct import IMAGE_BARS, VOLUME_BARS, Region
from usreg.volume import Volume

SLACK_MM = 8.0
"""How far beyond the searched region a trusted apex may come to rest."""
PHASE_GAP = 0.065
"""In heartbeats: a frame of a gated CT this near to a stated phase shows that phase."""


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

    A result is trusted only if another cardiac phase is ruled out: by `phase` in a gated CT, by frames that span a
    heartbeat, by a volume that fits without bending, or by the caller's `same_phase`.
    """
    if esophagus is None and initial is None:
        raise InputError("locate needs points on the esophagus, or a rough first placement")
    options = {"esophagus": esophagus is not None, "phase": phase, "same_phase": same_phase, "device": device}
    echoes = as_echo_frames(us)
    ct = as_sequence(ct, "ct")
    frames = as_ct_frames(ct, 0 if phase is None and len(echoes) > 1 else phase)
    if phase is not None and len(echoes) == 1:
        gaps = phase_gaps(ct, phase)
        same_phase = same_phase or bool(len(gaps) > 1 and gaps.min() <= PHASE_GAP)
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
    box = (anchors[:, None] + (probe.far_mm + radius) * np.array(list(product((-1, 1), repeat=3)))).reshape(-1, 3)
    plan, bars = (plans.IMAGE, IMAGE_BARS) if probe.flat else (plans.VOLUME, VOLUME_BARS)

    def job(target: torch.device) -> Located:
        start, step = to_floats(placed, target), np.radians(plan.search_deg)

        def candidates(scene: Scene, typical: Tensor) -> Tensor:
            grid = scene.materials.coarse
            if line is None:
                poses = scene.candidates(reach.around_placement(start, grid, probe.flat, step), typical)
            else:
                poses = scene.candidates(reach.along_esophagus(line, grid, probe.flat, step), typical)
            return poses if guess is None else torch.cat([start[None], poses])

        return attempts.find(Series(probe, echoes, frames, plan, box, target), candidates, start, bars, same_phase)

    found, where = run_on(device, job)
    away = np.linalg.norm(anchors - found.probe_to_ct[:3, 3], axis=1).min()
    evidence = found.evidence.adding(Region(float(max(away - radius - SLACK_MM, 0))))
    result = attempts.report(probe, found._replace(evidence=evidence), started, where)
    return result.made_with(None, initial=guess, **options)


def _check_inside(anchors: np.ndarray, radius: float, ct: Volume, what: str) -> None:
    voxels = np.linalg.solve(ct.voxel_to_world, np.c_[anchors, np.ones(len(anchors))].T)[:3].T
    beyond = (voxels - voxels.clip(0, np.array(ct.voxels.shape[::-1]) - 1)) * ct.spacing
    if (np.linalg.norm(beyond, axis=1) < radius).mean() < 0.25:
        raise InputError(f"{ct.name}: {what} outside it; coordinates are RAS mm, and LPS has x and y negated")
