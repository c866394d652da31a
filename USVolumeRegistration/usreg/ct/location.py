"""The pose of a 2D or 3D ultrasound image in a CT."""

from __future__ import annotations

import time

import numpy as np
import torch

from usreg.compute.backend import run_on, to_floats
from usreg.ct import attempts, biplane, plans, regions
from usreg.ct.esophagus import EsophagusSource, centre_line
from usreg.ct.inputs import as_ct_frames, as_echo_planes, phase_gaps
from usreg.ct.series import Series
from usreg.ct.signs import Located
from usreg.result import Registration
from usreg.scan.inputs import MatrixSource, SequenceSource, as_matrix, as_sequence
from usreg.scan.probe import Probe, find_probe
from usreg.trust.ct import IMAGE_BARS, VOLUME_BARS, Region
from usreg.trust.gate import judge

PHASE_GAP = 0.065
"""In heartbeats: a frame of a gated CT this near to a stated phase shows that phase."""


def locate(
    us: SequenceSource,
    ct: SequenceSource,
    *,
    esophagus: EsophagusSource | None = None,
    initial: MatrixSource | None = None,
    phase: float | None = None,
    same_phase: bool = False,
    device: str = "auto",
) -> Registration:
    """Find the rigid motion that lays `ct` over the 2D or 3D ultrasound `us`, and judge it.

    The probe is sought all around the heart. `esophagus` (the CT's RAS points, a file or a mask) narrows the search,
    and so does `initial`, a rough moving_to_fixed or `Landmarks`. With both, the search is along the esophagus and the
    placement is one more candidate.

    Of a gated CT, the frame at `phase` (0 to 1 from the R wave) is used; without `phase`, the frame that fits best,
    which `signs["ct_frame"]` names. Of an ultrasound loop, the frame that fits best is used, and `signs["us_frame"]`
    names it; a gated CT's `phase` is then 0 by default.

    A biplane view is a list of its two images or loops, whose headers place them in one frame.

    A result is trusted only if another cardiac phase is ruled out: by `phase` in a gated CT, by frames that span a
    heartbeat, by a volume that fits without bending, or by the caller's `same_phase`.
    """
    options = {"esophagus": esophagus is not None, "phase": phase, "same_phase": same_phase, "device": device}
    planes = as_echo_planes(us)
    ct = as_sequence(ct, "ct")
    frames = as_ct_frames(ct, 0 if phase is None and len(planes[0]) > 1 else phase)
    if phase is not None and len(planes[0]) == 1:
        gaps = phase_gaps(ct, phase)
        same_phase = same_phase or bool(len(gaps) > 1 and gaps.min() <= PHASE_GAP)
    line = None if esophagus is None else centre_line(esophagus)
    guess = None if initial is None else as_matrix(initial)
    started = time.perf_counter()
    probes = [find_probe(echoes[0]) for echoes in planes]
    biplane.check_one_probe(probes[0], probes[-1], planes[-1][0].name)
    plan, bars = (plans.IMAGE, IMAGE_BARS) if probes[0].flat else (plans.VOLUME, VOLUME_BARS)
    placed = [np.linalg.inv(np.eye(4) if guess is None else guess) @ probe.to_world for probe in probes]

    def region_of(probe: Probe, pose: np.ndarray) -> regions.SearchRegion:
        if line is not None:
            return regions.along_esophagus(line, probe, frames)
        return regions.around_heart(frames) if guess is None else regions.around_placement(pose, probe, frames)

    within = list(map(region_of, probes, placed))

    def job(target: torch.device) -> tuple[Probe, Located]:
        """Of two planes, the second leads if the first gives no trusted pose."""
        views = [Series(probes[n], planes[n], frames, plan, within[n].box, target) for n in range(len(planes))]
        tried = []
        for series, other, region, pose in zip(views, views[::-1], within, placed, strict=True):
            answer = attempts.find(series, region.reaches, to_floats(pose, target), bars, same_phase, guess is not None)
            found = answer.located if other is series else biplane.joined(answer, series, other)
            evidence = found.evidence.adding(Region(region.astray_mm(found.probe_to_ct[:3, 3])))
            tried.append((series.probe, found._replace(evidence=evidence)))
            if judge(evidence).trusted:
                return tried[-1]
        return max(tried, key=lambda one: one[1].score)

    (probe, found), where = run_on(device, job)
    return attempts.report(probe, found, started, where).made_with(None, initial=guess, **options)
