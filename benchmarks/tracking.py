"""Accuracy of `usreg.Tracker` on a simulated procedure and, with USREG_DATA, on a real loop."""

import argparse
import os
from typing import Any

import numpy as np
from tqdm import tqdm

import usreg
from benchmarks.looks import frames_of
from benchmarks.pairs import limit_mm, rays_for
from usreg.simulation import Scanner, mean_error_mm
from usreg.simulation.artefacts import Artefacts
from usreg.simulation.poses import motion
from usreg.simulation.procedure import Procedure


def summary(name: str, errors: np.ndarray, trusted: np.ndarray, limit: float) -> None:
    median, high = np.percentile(errors, (50, 95))
    print(
        f"{name:42} {len(errors):4} frames, {trusted.sum():4} trusted, "
        f"{(trusted & (errors > limit)).sum()} of them wrong; "
        f"median {median:.2f} mm, 95% {high:.2f} mm, most {errors.max():.2f} mm"
    )


def simulated(seed: int, seconds: float, size: int) -> None:
    jerks, gaps = (
        (0.25 * seconds, 0.6 * seconds),
        ((0.4 * seconds, 0.4 * seconds + 1), (0.75 * seconds, 0.75 * seconds + 2)),
    )
    procedure = Procedure(seed, size, jerks=jerks, no_contact=gaps, scanner=Scanner(rays=rays_for(size)))
    reference = procedure.reference(10)
    trackers = [usreg.Tracker(reference), usreg.Tracker(reference[0])]
    rows = []
    for frame in tqdm(procedure.frames(seconds), disable=None):
        results = [tracker.update(frame.volume) for tracker in trackers]
        errors = [mean_error_mm(reference[0], result.moving_to_fixed, frame.moving_to_fixed) for result in results]
        rows.append((frame.time, frame.phase, frame.in_contact, *errors, *(result.trusted for result in results)))
    time, phase, contact, error, single_error, trusted, single_trusted = map(np.array, zip(*rows, strict=True))
    limit = limit_mm(reference[0])
    between = abs(phase * 10 % 1 - 0.5) < 0.25
    summary("heartbeat as reference, in contact", error[contact], trusted[contact], limit)
    summary("  between the reference's phases", error[contact & between], trusted[contact & between], limit)
    summary("  near them", error[contact & ~between], trusted[contact & ~between], limit)
    summary("  no contact", error[~contact], trusted[~contact], limit)
    summary("one volume as reference, in contact", single_error[contact], single_trusted[contact], limit)
    right = trusted & (error < limit)
    for event, moments in (("a jerk", jerks), ("contact", [stop for _, stop in gaps])):
        print(f"frames until right after {event}:", [int(right[time >= moment].argmax()) + 1 for moment in moments])


def lifelike(seed: int, seconds: float, size: int) -> None:
    """Five hearts for each row, each under its own mixture of artefacts. The error is that of the probe's pose."""
    runs: dict[str, tuple[float, dict[str, Any]]] = {
        "mild clutter, probe at rest": (0.5, {"drift": 0}),
        "clutter, probe moving": (1, {}),
        "the same, with fibrillation and deformation": (1, {"irregularity": 0.2, "bend_mm": 0.8}),
    }
    for name, (strength, options) in runs.items():
        rows = []
        for heart in range(seed + 1, seed + 6):
            artefacts = Artefacts.random(np.random.default_rng(heart), strength)
            procedure = Procedure(heart, size, scanner=Scanner(rays=rays_for(size), artefacts=artefacts), **options)
            reference = procedure.reference(10)
            tracker = usreg.Tracker(reference)
            for frame in procedure.frames(seconds / 15):
                result = tracker.update(frame.volume)
                rows.append(
                    (mean_error_mm(reference[0], result.moving_to_fixed, frame.moving_to_fixed), result.trusted)
                )
        errors, trusted = map(np.array, zip(*rows, strict=True))
        summary(name, errors, trusted, limit_mm(reference[0]))


def real(seed: int, size: int) -> None:
    """The real loop with fresh noise each time; then with every second frame left out of the reference."""
    rng, loop = np.random.default_rng(seed), frames_of("echo/aortic-root-4d")
    moved = motion(np.array([8.0, -10, 12]), np.array([4.0, -3, 3]), loop[0].centre)
    reference = [frame.look(np.eye(4), size, rng) for frame in loop]
    runs = [
        ("real loop, probe at rest", usreg.Tracker(reference), np.eye(4), loop * 3),
        ("real loop, probe moved", usreg.Tracker(reference), moved, loop * 3),
        ("real loop, frames missing from the reference", usreg.Tracker(reference[::2]), np.eye(4), loop[1::2] * 3),
    ]
    for name, tracker, pose, frames in runs:
        results = [tracker.update(frame.look(pose, size, rng)) for frame in frames]
        errors = np.array([mean_error_mm(reference[0], result.moving_to_fixed, pose) for result in results])
        summary(name, errors, np.array([result.trusted for result in results]), limit_mm(reference[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--size", type=int, default=80)
    args = parser.parse_args()
    simulated(args.seed, args.seconds, args.size)
    lifelike(args.seed, args.seconds, args.size)
    if os.environ.get("USREG_DATA"):
        real(args.seed, args.size)


if __name__ == "__main__":
    main()
