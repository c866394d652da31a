"""Searching with one guess at the scanner's look after another, until a pose stands out."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_floats
from usreg.ct import beat, echo_model, signs
from usreg.ct.cascade import Scene, best_first
from usreg.ct.deformation import measure_deformation
from usreg.ct.reach import Reach
from usreg.ct.series import Series
from usreg.ct.signs import Located
from usreg.ct.steps import refine
from usreg.result import Registration
from usreg.scan.probe import Probe
from usreg.trust.ct import Bars, Contrast, Phase
from usreg.trust.gate import judge

END_SYSTOLE = 0.4
"""Of two frames this far apart in a beat, one is near the CT's phase, or near enough to start from."""
PAIRS_MEASURED = 2
RANKING_STEPS = 3

Reaches = Callable[[Series, Tensor], list[Reach]]
"""Given the echo model's weights, the poses to try."""


class Answer(NamedTuple):
    located: Located
    pair: int
    typical: Tensor


def find(
    series: Series, reaches: Reaches, start: Tensor, bars: Bars, same_phase: bool, try_start: bool = False
) -> Answer:
    """The best pose of the best pair, with all the evidence. `start` is the pose before any search."""
    located, pair, typical = _first_to_stand_out(series, reaches, start, bars, try_start)
    pose = to_floats(located.probe_to_ct, series.device)
    deformation = measure_deformation(series.scene(pair), pose, typical)
    evidence = located.evidence.adding(deformation, Phase(same_phase), *beat.findings(series, pair, pose, typical))
    if (level := series.scene(pair).finest).two_sheets and not same_phase:
        _, _, faint_or_strong, *_ = level.materials(pose[None], level.points)[0]
        evidence = evidence.adding(Contrast(float(faint_or_strong.mean())))
    return Answer(located._replace(evidence=replace(evidence, frames=series.frames(pair))), pair, typical)


def _first_to_stand_out(series: Series, reaches: Reaches, start: Tensor, bars: Bars, try_start: bool) -> Answer:
    """Each attempt keeps the earlier ones' poses, as answers and as rivals.

    All pairs share one pose, so only a loop's mean, or a few frames of a gated CT, are searched.
    """

    def search(scene: Scene, typical: Tensor) -> Tensor:
        poses = scene.candidates(within, typical)
        return scene.narrow(torch.cat([start[None], poses]) if try_start else poses, typical)

    def answer(pair: int, poses: Tensor, typical: Tensor) -> Answer:
        scene = series.scene(pair)
        if len(series) > 1:  # the poses were refined for other pairs
            parts = poses.split(series.plan.stages[-1].poses)
            poses = torch.cat([scene.narrow(part, typical, slice(-1, None)) for part in parts])
        return Answer(signs.measure(scene, series.ct(pair), poses, typical, start, bars), pair, typical)

    poses: list[Tensor] = []
    answers: list[Answer] = []
    pairs = sorted({0, round(END_SYSTOLE * len(series))})
    searched = [series.overview] if series.is_loop else list(map(series.scene, pairs))
    for weights in echo_model.TYPICAL.values():
        typical = to_floats(np.array(weights), series.device)
        within = reaches(series, typical)
        poses += [search(scene, typical) for scene in searched]
        leaders = _leading_pairs(series, torch.cat(poses), typical)
        if series.probe.flat and (leader := series.scene(leaders[0])) not in searched:
            poses.append(search(leader, typical))  # at another phase, a 2D image fits best in another plane
        answers += [answer(pair, torch.cat(poses), typical) for pair in leaders]
        best = answers[int(best_first(torch.tensor([found.located.score for found in answers]))[0])]
        if judge(best.located.evidence).trusted:
            break
        searched = [series.scene(best.pair)]
    return best


def _leading_pairs(series: Series, poses: Tensor, typical: Tensor) -> list[int]:
    if len(series) == 1:
        return [0]
    peaks = torch.stack([_peak(series.scene(pair), poses, typical) for pair in range(len(series))])
    return best_first(peaks)[:PAIRS_MEASURED].tolist()


def _peak(scene: Scene, poses: Tensor, typical: Tensor) -> Tensor:
    """About the best score near any of the poses."""
    level = scene.finest
    leaders = best_first(level.compare(typical, poses, level.points).score)[: scene.plan.stages[-1].poses // 2]
    return refine(level, typical, poses[leaders], RANKING_STEPS)[1][-1].score.amax()


def report(probe: Probe, located: Located, started: float, device: str) -> Registration:
    matrix, centre = probe.to_world @ np.linalg.inv(located.probe_to_ct), np.append(probe.tissue.mean(0), 1)
    return Registration.of(
        matrix, located.evidence, located.probe_to_ct @ centre, time.perf_counter() - started, device
    )
