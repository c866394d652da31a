"""The pose of a 2D or 3D ultrasound image in a CT."""

from __future__ import annotations

import time

import numpy as np
import torch
from numpy.typing import ArrayLike

from usreg.compute.backend import run_on, to_floats
from usreg.ct import attempts, plans, regions
from usreg.ct.esophagus import centre_line
from usreg.ct.inputs import as_ct_frames, as_echo_frames, phase_gaps
from usreg.ct.series import Series
from usreg.ct.signs import Located
from usreg.result import Registration
from usreg.scan.inputs import MatrixSource, SequenceSource, as_matrix, as_sequence
from usreg.scan.probe import find_probe
from usreg.trust.ct import IMAGE_BARS, VOLUME_BARS, Region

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

    The probe is sought all around the heart. `esophagus`, (n, 3) RAS points of the CT, narrows the search, and so does
    `initial`, a rough moving_to_fixed or `Landmarks`. With both, the search is along the esophagus and the placement is
    one more candidate.

    Of a gated CT, the frame at `phase` (0 to 1 from the R wave) is used; without `phase`, the frame that fits best,
    which `signs["ct_frame"]` names. Of an ultrasound loop, the frame that fits best is used, and `signs["us_frame"]`
    names it; a gated CT's `phase` is then 0 by default.

    A result is trusted only if another cardiac phase is ruled out: by `phase` in a gated CT, by frames that span a
    heartbeat, by a volume that fits without bending, or by the caller's `same_phase`.
    """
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
    if line is not None:
        region = regions.along_esophagus(line, probe, frames)
    else:
        region = regions.around_heart(frames) if guess is None else regions.around_placement(placed, probe, frames)
    plan, bars = (plans.IMAGE, IMAGE_BARS) if probe.flat else (plans.VOLUME, VOLUME_BARS)

    def job(target: torch.device) -> Located:
        series, start = Series(probe, echoes, frames, plan, region.box, target), to_floats(placed, target)
        return attempts.find(series, region.reaches, start, bars, same_phase, try_start=guess is not None)

    found, where = run_on(device, job)
    evidence = found.evidence.adding(Region(region.astray_mm(found.probe_to_ct[:3, 3])))
    result = attempts.report(probe, found._replace(evidence=evidence), started, where)
    return result.made_with(None, initial=guess, **options)
