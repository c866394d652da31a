"""Accuracy and speed of `usreg.locate` and `usreg.register_slice`, on simulated ultrasound: python -m benchmarks.ct"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

import usreg
from benchmarks import ct_locate, ct_slices
from benchmarks.ct_chests import chests
from usreg.simulation import probe_movement
from usreg.simulation.chest import Chest

PARTS = ("slices", "3d", "2d", "3d-placed", "2d-placed", "time")


def median_seconds(calls: list[Callable[[], object]]) -> float:
    """After one call to warm up."""
    seconds = []
    for call in (calls[0], *calls):
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds[1:]))


def timing(chest: Chest, seed: int, weights: Path | None) -> None:
    rng, pair = np.random.default_rng(seed), probe_movement(seed, size=224)
    register = median_seconds([partial(usreg.register, pair.fixed, pair.moving, device="cpu")] * 5)
    print(f"\nMedian times on {torch.get_num_threads()} CPU threads\n\nregister, 224 voxels: {register:.3f} s")
    for name, flat, size in (("3D", False, 224), ("2D", True, 512)):
        views = [ct_locate.draw_view(chest, rng, flat, size).fixed for _ in range(5)]
        seconds = median_seconds(
            [partial(usreg.locate, v, chest.ct, esophagus=chest.esophagus, device="cpu") for v in views]
        )
        print(f"locate, {name}, {size} voxels: {seconds:.3f} s, {seconds / register:.1f} times register's")
    pairs = [ct_slices.draw_pair(chest, rng) for _ in range(11)]
    own = median_seconds([partial(usreg.register_slice, p.fixed, p.moving, device="cpu") for p in pairs])
    print(f"register_slice: {own:.3f} s")
    for name, method in ct_slices.peers(weights).items():
        seconds = median_seconds([partial(method, p) for p in pairs])
        print(f"{name}: {seconds:.3f} s, {seconds / own:.1f} times register_slice's")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ct", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="`time` alone takes under a minute")
    parser.add_argument(
        "--views", type=int, default=20, help="for each CT; twice as many slices (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weights", type=Path, metavar="FILE", help="of the slice network, to measure it too")
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="for the box plots and the overlay")
    args = parser.parse_args(argv)
    if args.pictures:
        args.pictures.mkdir(parents=True, exist_ok=True)
    patients = dict(chests(args.seed)) if set(args.only) - {"time"} else dict([next(chests(args.seed))])
    if "slices" in args.only:
        ct_slices.measure(patients, 2 * args.views, args.seed, args.weights, args.pictures)
    for part in args.only:
        if part.startswith(("2d", "3d")):
            placed = part.endswith("placed")
            ct_locate.measure(patients, "2d" in part, placed, max(args.views // (1 + 2 * placed), 1), args.seed)
    if "time" in args.only:
        timing(next(iter(patients.values())), args.seed, args.weights)


if __name__ == "__main__":
    main()
