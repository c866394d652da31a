"""Fit the models of `usreg.trust.planes` to right and wrong poses of 2D images in simulated procedures."""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression, QuantileRegressor

import usreg
from benchmarks.tours import tour
from usreg.align.estimation import Estimator
from usreg.align.weights import load_descriptor
from usreg.compute.backend import CPU
from usreg.scan.working_grid import Scan
from usreg.simulation.poses import direction, motion
from usreg.simulation.procedure import Frame
from usreg.tracking.follower import Follower
from usreg.tracking.planes.fit import PlanePose, best_angles, fit, turned
from usreg.tracking.planes.follower import FOLLOWING_STEPS, SEARCHING_STEPS
from usreg.tracking.planes.images import Fan, Plane
from usreg.tracking.reference import Reference, one_loop
from usreg.trust.planes import ERROR, LEAST_OVERLAP, ODDS, PlaneFit

SEEDS = {96: (1, 2, 3, 4, 5), 192: (6, 7)}
"""By the length of the procedure in seconds. In the short ones, not every view is learned in time."""
RIGHT_MM, WRONG_MM = 2.5, 4.0
STRANGER_MM = 100.0
"""The error that stands for an image of another heart."""


@torch.inference_mode()
def fits(
    beat: list[usreg.Volume], frames: Sequence[Frame], strangers: Sequence[Frame], every: int
) -> Iterator[tuple[PlaneFit, float]]:
    """Each with its error in mm. They start near the truth, far from it, and where a search for the angle ends."""
    reference = Reference(
        one_loop([Scan.of(volume) for volume in beat]), Estimator(load_descriptor(None, CPU), "bilateral", CPU)
    )
    follower, rng = Follower(reference), np.random.default_rng(0)
    for number, frame in enumerate(frames):
        if len(frame.volume.voxels) > 1:
            follower.locate([frame.volume])
        elif number % every == 0:
            searched = number % (3 * every) == 0
            for shown in [frame, strangers[number]] if searched else [frame]:
                images = filter(None, (shown.volume, shown.second_plane))
                planes = [Plane.of(image, Fan.of(image, reference.layout.spacing_mm, CPU)) for image in images]
                tissue, truth = planes[0].fan.tissue, frame.moving_to_fixed @ np.linalg.inv(planes[0].fan.to_probe)
                view = follower.map.ranked(follower.map.shares(truth @ tissue))[0]
                seen, truth = follower.map.views[view].reference.frames, follower.map.to_view(view, truth)
                moves = [motion(direction(rng) * mm / 2, direction(rng) * mm * 0.7) for mm in (1, rng.uniform(3, 16))]
                starts = [(move, FOLLOWING_STEPS) for move in (*moves, turned(rng.normal(0, 0.4))) if shown is frame]
                starts += [(turned(a), SEARCHING_STEPS) for a in best_angles(planes[0], seen, truth, 3) if searched]
                for move, steps in starts:
                    found = fit(planes, seen, PlanePose(truth @ move, (0.0, np.pi / 2)[: len(planes)]), steps)
                    error = float(np.linalg.norm((found.pose.probe - truth) @ tissue, axis=0).mean())
                    yield PlaneFit(**found.measures), error if shown is frame else STRANGER_MM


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
    quantile = QuantileRegressor(quantile=0.93, alpha=0).fit(error[likely], np.log(in_steps[likely]))
    for label, names, model in (("ODDS", ODDS, logistic), ("ERROR", ERROR, quantile)):
        values = np.r_[model.intercept_, np.ravel(model.coef_)].round(2).tolist()
        print(label, "=", dict(zip(names, values, strict=True)))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows: list[tuple[PlaneFit, float]] = []
    for seconds, seeds in SEEDS.items():
        tours = [tour(seed, seconds, 64, 6) for seed in seeds]
        frames = [list(procedure.frames(seconds)) for procedure in tours]
        for n, procedure in enumerate(tours):
            rows += fits(procedure.reference(10), frames[n], frames[(n + 1) % len(tours)], 5)
    print_models(rows)


if __name__ == "__main__":
    main()
