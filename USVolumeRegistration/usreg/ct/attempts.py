"""Searching with one guess at the scanner's look after another, until a pose stands out."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_floats
from usreg.compute.threads import shared_out
from usreg.ct import beat, echo_model, signs
from usreg.ct.cascade import Scene, best_first, candidates, distinct
from usreg.ct.deformation import measure_deformation
from usreg.ct.fit import Fit
from usreg.ct.reach import Reach
from usreg.ct.series import Series
from usreg.ct.signs import Located
from usreg.ct.steps import refine
from usreg.result import Registration
from usreg.scan.probe import Probe
from usreg.trust.ct import Bars, Contrast, Phase, fit_of

END_SYSTOLE = 0.4
"""Of two frames this far apart in a beat, one is near the CT's phase, or near enough to start from."""
PAIRS_MEASURED = 2
RANKING_STEPS = 3
MUCH_CONTRAST = 0.25
"""With contrast in this share of the sector, the weights for a CT without it are not tried."""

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
    if series.scene(pair).finest.two_sheets and not same_phase:
        evidence = evidence.adding(Contrast(_enhanced(series.scene(pair), located)))
    return Answer(located._replace(evidence=replace(evidence, frames=series.frames(pair))), pair, typical)


def _first_to_stand_out(series: Series, reaches: Reaches, start: Tensor, bars: Bars, try_start: bool) -> Answer:
    """Each attempt keeps the earlier ones' poses, as answers and as rivals.

    All pairs share one pose, so only a loop's overviews, or a few frames of a gated CT, are searched.
    """

    def search(scenes: list[Scene]) -> list[Tensor]:
        starts = [start[None]] if try_start else []
        found = zip(scenes, candidates(scenes, within, typical), strict=True)
        return [scene.narrow(torch.cat([*starts, poses]), typical) for scene, poses in found]

    def answer(pair: int, typical: Tensor) -> Answer:
        scene, final = series.scene(pair), torch.cat(poses)
        if peaks:  # the poses were refined for other pairs
            final = _ranked(scene, torch.cat([peaks[pair].poses, final]), typical)
            final = scene.narrow(final, typical, slice(-1, None))
        others = [fit for other, fit in peaks.items() if other != pair]
        return Answer(signs.measure(scene, series.ct(pair), final, typical, start, bars, others), pair, typical)

    poses: list[Tensor] = []
    best: Answer | None = None
    is_gated, pairs = len(series) > 1 and not series.is_loop, {0, round(END_SYSTOLE * len(series))}
    for weights in (echo_model.DARK_CONTRAST, echo_model.BRIGHT_WALLS, echo_model.DARK_CORE):
        typical = to_floats(np.array(weights), series.device)
        within = reaches(series, typical)
        for scenes in ([series.scene(pair)] for pair in sorted(pairs)) if is_gated else [series.overviews]:
            poses += search(scenes)
        peaks = _peaks(series, torch.cat(poses), typical)
        if is_gated and series.probe.flat and (leader := next(iter(peaks))) not in pairs:
            poses += search([series.scene(leader)])  # at another phase, a 2D image fits best in another plane
        answers = [answer(pair, typical) for pair in list(peaks)[:PAIRS_MEASURED] or [0]]
        if best is not None and best.located.score > _highest(answers).located.score:
            answers.append(answer(best.pair, best.typical))  # it has new rivals to meet
        best = _highest(answers)
        if fit_of(best.located.evidence).lead >= series.plan.clear_lead:
            break
        if weights is echo_model.BRIGHT_WALLS and _enhanced(series.scene(best.pair), best.located) > MUCH_CONTRAST:
            break
        pairs = {best.pair}
    assert best is not None
    return best


def _highest(answers: list[Answer]) -> Answer:
    return answers[int(best_first(torch.tensor([found.located.score for found in answers]))[0])]


def _peaks(series: Series, poses: Tensor, typical: Tensor) -> dict[int, Fit]:
    """For each of several pairs, the best first: its fit near those poses that suit it best."""
    if len(series) == 1:
        return {}

    def peak(pair: int) -> Fit:
        scene = series.scene(pair)
        ranked, stage = _ranked(scene, poses, typical), scene.plan.stages[-1]
        leaders = ranked[distinct(scene.ruler.between(ranked, ranked), stage._replace(poses=stage.poses // 2))]
        return refine(scene.finest, typical, leaders, RANKING_STEPS)[1][-1]

    pairs = range(len(series))  # the frames of a gated CT are too large to hold two more at a time
    fits = shared_out(peak, pairs, series.device) if series.is_loop else list(map(peak, pairs))
    return {pair: fits[pair] for pair in best_first(torch.stack([fit.score.amax() for fit in fits])).tolist()}


def _ranked(scene: Scene, poses: Tensor, typical: Tensor) -> Tensor:
    return poses[best_first(scene.finest.compare(typical, poses, scene.finest.points).score)]


def _enhanced(scene: Scene, located: Located) -> float:
    """The share of the sector in which the CT has contrast."""
    level, pose = scene.finest, to_floats(located.probe_to_ct[None], scene.dense.grey.device)
    _, _, faint_or_strong, *_ = level.materials(pose, level.points)[0]
    return float(faint_or_strong.mean())


def report(probe: Probe, located: Located, started: float, device: str) -> Registration:
    matrix, centre = probe.to_world @ np.linalg.inv(located.probe_to_ct), np.append(probe.tissue.mean(0), 1)
    return Registration.of(
        matrix, located.evidence, located.probe_to_ct @ centre, time.perf_counter() - started, device
    )
