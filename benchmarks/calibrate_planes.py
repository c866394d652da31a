"""Fit the models of `usreg.trust.planes` to right and wrong poses of simulated 2D images."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from tqdm import tqdm

from benchmarks.tours import VIEWS_DEG, tour
from usreg.align.estimation import Estimator
from usreg.compute.backend import CPU
from usreg.scan.working_grid import Scan
from usreg.simulation.poses import direction, motion
from usreg.simulation.procedure import Frame, Stage
from usreg.tracking.planes.fit import PlanePose, best_angles, fit, turned
from usreg.tracking.planes.follower import FOLLOWING_STEPS, SEARCHING_STEPS, SPACING
from usreg.tracking.planes.images import Fan, Plane
from usreg.tracking.reference import Reference, one_loop
from usreg.trust.planes import ERROR, LEAST_OVERLAP, ODDS, PlaneFit

SEEDS = range(20, 70)
IMAGES, APART_S = 20, 2.9
RIGHT_MM, WRONG_MM = 2.5, 4.0
STRANGER_MM = 100.0
"""The error that stands for an image of another heart."""
QUANTILE = 0.95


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
                error = float(np.linalg.norm((found.pose.probe - truth) @ fan.tissue, axis=0).mean())
                yield PlaneFit(**found.measures, earlier_error_mm=0), error if shown is frame else STRANGER_MM


def print_models(rows: Sequence[tuple[PlaneFit, float]]) -> None:
    rows = [row for row in rows if row[0].overlap >= LEAST_OVERLAP]
    errors = np.array([error for _, error in rows])
    odds, error = (
        np.array([[found.terms[name] for name in names][1:] for found, _ in rows]) for names in (ODDS, ERROR)
    )
    clear = (errors < RIGHT_MM) | (errors > WRONG_MM)
    logistic = LogisticRegression(C=30, max_iter=2000).fit(odds[clear], errors[clear] < RIGHT_MM)
    likely = (logistic.decision_function(odds) > 0) & (errors < STRANGER_MM)
    in_steps = errors / [found.spacing_mm for found, _ in rows]
    quantile = QuantileRegressor(quantile=QUANTILE, alpha=0).fit(error[likely], np.log(in_steps[likely]))
    for label, names, model in (("ODDS", ODDS, logistic), ("ERROR", ERROR, quantile)):
        values = np.r_[model.intercept_, np.ravel(model.coef_)].round(2).tolist()
        print(label, "=", dict(zip(names, values, strict=True)))


@torch.inference_mode()
def measure() -> list[tuple[PlaneFit, float]]:
    rows: list[tuple[PlaneFit, float]] = []
    strangers: list[Frame] = []
    for seed in tqdm(SEEDS, disable=None):
        view, frames = scene(seed)
        rows += fits(view, frames, strangers)
        strangers = frames
    return rows


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_models(measure())


if __name__ == "__main__":
    main()
