"""Accuracy of `usreg.locate` and `usreg.register_slice`, on simulated ultrasound: python -m benchmarks.ct"""

import argparse
from pathlib import Path

from benchmarks import ct_lifelike, ct_locate, ct_misleading, ct_slices
from benchmarks.ct_chests import chests

PARTS = ("lifelike", "slices", "3d", "2d", "3d-placed", "2d-placed", "gated", "misleading")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ct", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--views", type=int, default=30, help="for each CT; twice as many slices (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weights", type=Path, metavar="FILE", help="of the slice network, to measure it too")
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="for the box plots and the overlay")
    args = parser.parse_args(argv)
    if args.pictures:
        args.pictures.mkdir(parents=True, exist_ok=True)
    patients = dict(chests(args.seed))
    if "lifelike" in args.only:
        ct_lifelike.measure(patients, max(args.views // 3, 1), args.seed)
    if "slices" in args.only:
        ct_slices.measure(patients, 2 * args.views, args.seed, args.weights, args.pictures)
    for part in args.only:
        if part.startswith(("2d", "3d")):
            placed = part.endswith("placed")
            ct_locate.measure(patients, "2d" in part, placed, max(args.views // (1 + 2 * placed), 1), args.seed)
    if "gated" in args.only:
        ct_locate.measure_gated(max(args.views // 2, 1), args.seed)
    if "misleading" in args.only:
        ct_misleading.measure(patients, max(args.views * 2 // 3, 1), args.seed)


if __name__ == "__main__":
    main()
