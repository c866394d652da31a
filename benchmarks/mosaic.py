"""`usreg.stitch` on six simulated views in random order and rotation, beside a chain of elastix runs."""

import argparse
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import usreg
from benchmarks.peers import run_peer
from benchmarks.tours import lifelike_scanner
from usreg.simulation import mean_error_mm
from usreg.simulation.poses import direction, motion
from usreg.simulation.procedure import Procedure

VIEWS_DEG = ((0, 0), (0, 30), (24, 20), (22, -16), (-4, -30), (-26, -4))
"""Tilts about the apex. Each view overlaps the one before it, as a chain needs."""
ROUGH_DEG, ROUGH_MM = 5.0, 4.0


class Sweep(NamedTuple):
    recordings: list[list[usreg.Volume]]
    to_heart: list[np.ndarray]

    def error_mm(self, number: int, first: int, found: np.ndarray) -> float:
        """Over the view's own sector."""
        truth = np.linalg.solve(self.to_heart[first], self.to_heart[number])
        return mean_error_mm(self.recordings[number][0], np.linalg.inv(found), np.linalg.inv(truth))


def sweep(seed: int, size: int, frames: int, true_sound: bool) -> Sweep:
    """Each view has its own turn about the beam and gain, and a header that is rotated and shifted at random."""
    rng, scanner = np.random.default_rng([seed, 12]), lifelike_scanner(seed, size, 0.5)
    if true_sound:
        scanner = replace(scanner, artefacts=replace(scanner.artefacts, sound_error=0))
    recordings, poses = [], []
    for number, tilt in enumerate(VIEWS_DEG):
        procedure = Procedure(seed, size, scanner=replace(scanner, gain_db=rng.uniform(-3, 3)))
        pose = motion(np.array([*tilt, 0.0]), rng.normal(0, (3, 3, 1)))
        pose = pose @ motion(np.array([0, 0, rng.uniform(0, 360)]), np.zeros(3))
        header, start = motion(direction(rng) * rng.uniform(0, 180), rng.normal(0, 30, 3)), rng.random() * (frames > 1)
        beat = [procedure.scan(procedure.heart.at(start + n / frames), pose, 100 * number + n) for n in range(frames)]
        recordings.append([frame.moved(header) for frame in beat])
        poses.append(pose @ np.linalg.inv(header))
    return Sweep(recordings, poses)


def chain(views: Sweep, rng: np.random.Generator) -> tuple[list[float], float]:
    """Each view is registered to the one before it, from a placement that is 5° and 4 mm off. Nothing is blended."""
    pose, errors, seconds = np.eye(4), [], 0.0
    for number in range(1, len(views.recordings)):
        fixed, moving = (views.recordings[n][0].moved(views.to_heart[n]) for n in (number - 1, number))
        centre = (moving.voxel_to_world @ [*np.array(moving.voxels.shape[::-1]) / 2, 1])[:3]
        rough = motion(direction(rng) * ROUGH_DEG, direction(rng) * ROUGH_MM, centre)
        found, taken = run_peer("elastix", fixed, moving.moved(rough))
        pose, seconds = pose @ found @ rough, seconds + taken
        errors.append(views.error_mm(number, 0, np.linalg.solve(views.to_heart[0], pose @ views.to_heart[number])))
    return errors, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=200)
    parser.add_argument("--hearts", type=int, default=5)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--frames", type=int, default=1, help="more than 1 makes each view a heartbeat")
    parser.add_argument("--true-sound", action="store_true", help="the speed of sound is not up to 2%% off")
    parser.add_argument("--no-peer", action="store_true")
    args = parser.parse_args()
    for seed in range(args.seed, args.seed + args.hearts):
        views, rng = sweep(seed, args.size, args.frames, args.true_sound), np.random.default_rng(seed)
        if seed == args.seed:  # both load their code first
            usreg.stitch(views.recordings[:2])
            if not args.no_peer:
                run_peer("elastix", views.recordings[0][0], views.recordings[0][0])
        order, started, busy = rng.permutation(len(views.recordings)).tolist(), time.perf_counter(), time.process_time()
        results = usreg.stitch([views.recordings[n] for n in order]).registrations
        seconds, busy = time.perf_counter() - started, time.process_time() - busy
        cells = [
            f"{views.error_mm(n, order[0], result.moving_to_fixed):.2f}/{result.expected_error_mm:.1f}"
            if result.trusted
            else result.reason_code
            for n, result in zip(order[1:], results[1:], strict=True)
        ]
        print(f"heart {seed}: error/expected in mm {' '.join(cells)}")
        print(f"  placed in {results[0].seconds:.2f} s, blended by {seconds:.2f} s ({busy:.2f} s of processor time)")
        if not args.no_peer:
            busy = time.process_time()
            errors, peer_seconds = chain(views, rng)
            print(f"  elastix: {' '.join(f'{error:.2f}' for error in errors)} mm in {peer_seconds:.2f} s", end="")
            print(f" ({time.process_time() - busy:.2f} s of processor time with its masks)")


if __name__ == "__main__":
    main()
