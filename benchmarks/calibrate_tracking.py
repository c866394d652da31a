"""Fit the tracker's models: the odds of 2D images to right and wrong poses, and the errors to tracked images."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

import usreg
from benchmarks.tours import VIEWS_DEG, VISIT_S, tour, visit
from benchmarks.tracking import error_mm
from usreg.align.estimation import Estimator
from usreg.compute.backend import CPU
from usreg.scan.working_grid import Scan
from usreg.simulation.poses import direction, motion
from usreg.simulation.procedure import Frame, Stage
from usreg.tracking.frames import one_loop
from usreg.tracking.joint import mean_gap_mm
from usreg.tracking.planes.fit import PlanePose, best_angles, fit, turned
from usreg.tracking.planes.follower import FOLLOWING_STEPS, SEARCHING_STEPS, SPACING
from usreg.tracking.planes.images import Fan, Plane
from usreg.tracking.reference import Reference
from usreg.trust.evidence import Evidence
from usreg.trust.planes import ERROR, LEAST_OVERLAP, ODDS, PlaneFit
from usreg.trust.volumes import LEARNED, LearnedFit

SEEDS, VISITS = range(20, 70), range(20, 80)
IMAGES, APART_S = 20, 2.9
RIGHT_MM, WRONG_MM = 2.5, 4.0
STRANGER_MM = 100.0
"""The error that stands for an image of another heart."""
QUANTILES = {PlaneFit: 0.985, LearnedFit: 0.965}

type Tracked = tuple[Evidence, float]
"""With the true error in mm."""


def scene(seed: int) -> tuple[Reference, list[Frame]]:
    """A heartbeat in one of a tour's views, and 2D and biplane images at random angles, with their poses against it.

    The view is exact, since a tracker counts a view's own error separately.
    """
    rng, view = np.random.default_rng([seed, 13]), VIEWS_DEG[seed % len(VIEWS_DEG)]
    angles = ((angle, angle + 90)[: 1 + (n % 4 == 3)] for n, angle in enumerate(rng.uniform(0, 180, IMAGES).tolist()))
    stages = tuple(Stage((n - 0.5) * APART_S, view, planes) for n, planes in enumerate(angles))
    procedure = replace(tour(seed, 1, 96, 1 / APART_S, strength=rng.uniform(0.4, 0.8)), stages=stages)
    pose = motion(np.array(view, float), np.zeros(3))
    beat = one_loop([Scan.of(procedure.scan(procedure.heart.at(n / 10), pose, 10**5 + n)) for n in range(10)])
    frames = procedure.frames(IMAGES * APART_S)
    frames_in_view = [frame._replace(moving_to_fixed=np.linalg.solve(pose, frame.moving_to_fixed)) for frame in frames]
    return Reference(beat, Estimator(None, "bilateral", CPU)), frames_in_view


def fits(view: Reference, frames: Sequence[Frame], strangers: Sequence[Frame]) -> Iterator[tuple[PlaneFit, float]]:
    """Each with its error in mm. They start near the truth, far from it, and where a search for the angle ends."""
    rng, fan = np.random.default_rng(0), Fan.of(frames[0].volume, SPACING * view.layout.spacing_mm, CPU)
    for number, frame in enumerate(frames):
        truth, searched = frame.moving_to_fixed @ np.linalg.inv(fan.to_probe), number % 7 == 0
        for shown in [frame, *strangers[number : number + searched]]:
            planes = [Plane.of(image, fan) for image in filter(None, (shown.volume, shown.second_plane))]
            moves = [motion(direction(rng) * mm / 2, direction(rng) * mm * 0.7) for mm in (1.5, rng.uniform(3, 16))]
            starts = [(move, FOLLOWING_STEPS) for move in moves[: 1 + number % 2] if shown is frame]
            if searched:
                starts += [(turned(angle), SEARCHING_STEPS) for angle in best_angles(planes[0], view.frames, truth, 2)]
            for move, steps in starts:
                found = fit(planes, view.frames, PlanePose(truth @ move, (0.0, np.pi / 2)[: len(planes)]), steps)
                error = mean_gap_mm(found.pose.probe, truth, fan.tissue)
                yield PlaneFit(**found.measures), error if shown is frame else STRANGER_MM


@torch.inference_mode()
def odds_model() -> dict[str, float]:
    rows: list[tuple[PlaneFit, float]] = []
    strangers: list[Frame] = []
    for seed in tqdm(SEEDS, disable=None):
        view, frames = scene(seed)
        rows += fits(view, frames, strangers)
        strangers = frames
    rows = [(one, error) for one, error in rows if one.overlap >= LEAST_OVERLAP and not RIGHT_MM <= error <= WRONG_MM]
    terms = [[one.terms[name] for name in ODDS][1:] for one, _ in rows]
    model = LogisticRegression(C=30, max_iter=2000).fit(terms, [error < RIGHT_MM for _, error in rows])
    return dict(zip(ODDS, np.r_[model.intercept_, model.coef_[0]].round(2).tolist(), strict=True))


def tracked(reference: list[usreg.Volume], frames: Iterable[Frame]) -> Iterator[Tracked]:
    """The images that were found, however loosely. The tracker itself hides the pose of a loose one."""
    follower = usreg.Tracker(reference, device="cpu")._latest
    for frame in frames:
        with torch.inference_mode():
            found = follower.locate(list(filter(None, (frame.volume, frame.second_plane))))[1]
        if found.verdict.reason_code in ("trusted", "loose-fit"):
            yield found.evidence, error_mm(reference[0], frame, found.moving_to_fixed)


def expected_mm(evidence: Any, coefficients: Iterable[float]) -> float:
    """As the gate adds it up, with other coefficients for the fit's own part."""
    return reduce(lambda error, found: found.widen(error), evidence.further, evidence.fit.error_by(*coefficients))


def error_model(rows: Sequence[Tracked], kind: type, present: dict[str, float]) -> dict[str, float]:
    """Quantile regression of the whole expected error of one kind of fit, by the ratio of the true one to it."""
    rows, quantile = [row for row in rows if isinstance(row[0].fit, kind)], QUANTILES[kind]

    def loss(values: np.ndarray) -> float:
        misses = np.log([error / expected_mm(evidence, values) for evidence, error in rows])
        return float(np.maximum(quantile * misses, (quantile - 1) * misses).mean())

    return dict(zip(present, minimize(loss, list(present.values()), method="Powell").x.round(2).tolist(), strict=True))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("planes.ODDS =", odds_model())
    visits = map(visit, tqdm(VISITS, disable=None))
    rows = [row for one in visits for row in tracked(one.reference(10), one.frames(VISIT_S))]
    print("planes.ERROR =", error_model(rows, PlaneFit, ERROR))
    print("volumes.LEARNED =", error_model(rows, LearnedFit, LEARNED))


if __name__ == "__main__":
    main()
