"""Accuracy of `usreg.Tracker` on simulated procedures and, with USREG_DATA, on a real loop."""

import argparse
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

import usreg
from benchmarks.looks import frames_of
from benchmarks.pairs import limit_mm, rays_for
from benchmarks.tours import lifelike_scanner, tour
from usreg.simulation import Scanner, mean_error_mm
from usreg.simulation.artefacts import Artefacts
from usreg.simulation.poses import motion
from usreg.simulation.procedure import Frame, Procedure, Stage
from usreg.tracking.joint import Link, noise
from usreg.tracking.views import Placement

PARTS = ("drift", "clutter", "real", "one-volume", "procedure", "speed")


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


def one_volume(seed: int, size: int) -> None:
    """Five hearts, each with another phase as reference. After three beats, drift and breathing set in."""
    rows = []
    for n, heart in enumerate(range(seed + 1, seed + 6)):
        procedure = Procedure(heart, size, rest_s=3 * 60 / 68, scanner=lifelike_scanner(heart, size, 0.5))
        reference = procedure.reference(1, start=n / 5)[0]
        tracker = usreg.Tracker(reference)
        for frame in procedure.frames(procedure.rest_s + 8):
            result = tracker.update(frame.volume)
            error = mean_error_mm(reference, result.moving_to_fixed, frame.moving_to_fixed)
            rows.append((frame.time >= procedure.rest_s, error, result.trusted))
    later, errors, trusted = map(np.array, zip(*rows, strict=True))
    for name, part in (("one volume, the three beats at rest", ~later), ("one volume, after them", later)):
        summary(name, errors[part], trusted[part], limit_mm(reference))


def error_mm(reference: usreg.Volume, frame: Frame, found: np.ndarray) -> float:
    """Over the image's own sector. For a volume, over the reference's if that is larger."""
    own = mean_error_mm(frame.volume, np.linalg.inv(found), np.linalg.inv(frame.moving_to_fixed))
    return own if len(frame.volume.voxels) == 1 else max(own, mean_error_mm(reference, found, frame.moving_to_fixed))


def whole_procedure(reference: list[usreg.Volume], frames: Iterable[Frame], last_visit_s: float) -> None:
    """The errors are those of the trusted frames."""
    tracker, rows = usreg.Tracker(reference), []
    for frame in tqdm(frames, disable=None):
        result = tracker.update(frame.image)
        kind = "biplane" if frame.second_plane else "2D" if len(frame.volume.voxels) == 1 else "3D"
        is_wide = frame.volume.voxels.shape == reference[0].voxels.shape and kind == "3D"
        error = error_mm(reference[0], frame, result.moving_to_fixed)
        back = is_wide and frame.time > last_visit_s + 4
        rows.append((kind, is_wide, back, result.trusted, error, result.expected_error_mm))
    kinds, wide, back, trusted, errors, expected = map(np.array, zip(*rows, strict=True))
    parts = {kind: kinds == kind for kind in ("3D", "2D", "biplane")}
    parts |= {
        "3D as the reference is": wide,
        "3D at another depth or zoom": ~wide & parts["3D"],
        "back at the first view": back,
    }
    for name, part in parts.items():
        kept = errors[part & trusted]
        print(
            f"  {name:28} {len(kept):4} of {part.sum():4} trusted, {(kept > limit_mm(reference[0])).sum()} wrong; "
            f"median {np.median(kept):.2f} mm, most {kept.max(initial=0):.2f} mm; "
            f"{np.mean(kept <= expected[part & trusted]):.0%} within the expected error"
        )
    print(f"  {tracker.views} views")


def speed(seed: int) -> None:
    """Updates at 224 voxels, in turn: with one view, and with 20, in the reference and in a learned one. Then 2D."""
    procedure = Procedure(seed, 224, rate_hz=5)
    reference, here = procedure.reference(10), [frame.volume for frame in procedure.frames(2)]
    aside = [frame.volume for frame in replace(procedure, drift=0.3, stages=(Stage(0, (0, -40, 0)),)).frames(12)]
    trackers, rng = [usreg.Tracker(reference) for _ in range(3)], np.random.default_rng(0)
    for volume in aside[:-10]:
        trackers[2].update(volume)
    for views in (tracker._latest.map for tracker in trackers[1:]):
        while len(views.views) < 20:  # to learn so many takes minutes, and unused ones cost the same whatever they show
            links = {0: Link(motion(np.array([0, 60, 0]) + rng.normal(0, 20, 3), np.zeros(3)), noise(views.sector, 1))}
            views.add(Placement(views.poses.adding(links), replace(views.views[0]), links))
    turns = list(zip(here, here, aside[-10:], strict=True))
    rounds = [
        [one.update(image) for one, image in zip(trackers, turn, strict=True)] for turn in (turns + turns[::-1]) * 3
    ]
    times = 1e3 * np.median([[result.seconds for result in results] for results in rounds], 0)
    print(f"an update: {times[0]:.1f} ms with 1 view; with 20, {times[1]:.1f} ms, or {times[2]:.1f} in a learned one")
    print(f"  {sum(result.trusted for results in rounds for result in results)} of {3 * len(rounds)} trusted")
    for angles in ((40,), (40, 130)):
        frames = replace(procedure, rate_hz=50, stages=(Stage(0, planes_deg=angles),)).frames(1)
        results = [trackers[1].update(image) for image in [frame.image for frame in frames]]
        seconds, trusted = np.median([result.seconds for result in results]), sum(result.trusted for result in results)
        print(f"{len(angles)} plane(s) of 672 pixels: {1 / seconds:.0f} updates a second, {trusted} of 50 trusted")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=60, help="of the part `drift`")
    parser.add_argument("--size", type=int, default=80)
    parser.add_argument("--minutes", type=float, default=10, help="of the part `procedure`")
    parser.add_argument("--rate", type=float, default=5, help="its images a second")
    parser.add_argument("--hearts", type=int, default=1, help="its hearts")
    args = parser.parse_args()
    if "drift" in args.parts:
        simulated(args.seed, args.seconds, args.size)
    if "clutter" in args.parts:
        lifelike(args.seed, args.seconds, args.size)
    if "real" in args.parts and os.environ.get("USREG_DATA"):
        real(args.seed, args.size)
    if "one-volume" in args.parts:
        one_volume(args.seed, args.size)
    for seed in range(args.seed, args.seed + args.hearts * ("procedure" in args.parts)):
        print(f"a procedure of {args.minutes:g} minutes, heart {seed}")
        procedure = tour(seed, 60 * args.minutes, args.size, args.rate)
        whole_procedure(procedure.reference(10), procedure.frames(60 * args.minutes), 50 * args.minutes)
    if "speed" in args.parts:
        speed(args.seed)


if __name__ == "__main__":
    main()
