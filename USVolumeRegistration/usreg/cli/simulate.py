"""Simulate a 2D or 3D ultrasound image from a CT, with the true transform."""

import argparse
from pathlib import Path

from usreg.errors import InputError

_SIZES = range(32, 513)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ct", type=Path, nargs="?", metavar="CT", help="(default: a procedural heart's CT)")
    parser.add_argument("--esophagus", type=Path, metavar="FILE", help="points in CT: .mrk.json, .fcsv or RAS rows")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for us.nrrd and truth.tfm"
    )
    parser.add_argument("--2d", dest="flat", action="store_true", help="one plane in place of a volume")
    parser.add_argument("--size", type=int, default=160, help="voxels on the longest side (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="draws the pose, the scanner and the speckle")


def run(args: argparse.Namespace) -> int:
    import numpy as np

    from usreg.ct.inputs import as_ct_frames
    from usreg.ct.points import read_points, write_points
    from usreg.files import check_outputs, write_transform, write_volume
    from usreg.simulation import Heart, Scanner
    from usreg.simulation.chest import Chest

    if (args.ct is None) != (args.esophagus is None):
        raise InputError("give both CT and --esophagus, or neither for a procedural heart")
    if args.size not in _SIZES or not 0 <= args.seed < 2**31:
        raise InputError(f"--size must be from {_SIZES[0]} to {_SIZES[-1]}, and --seed from 0 to {2**31 - 1}")
    names = ["us.nrrd", "truth.tfm", *(() if args.ct else ("ct.nrrd", "esophagus.mrk.json"))]
    paths = [args.output / name for name in names]
    check_outputs(paths, filter(None, (args.ct, args.esophagus)))

    if args.ct:
        chest = Chest.of(as_ct_frames(args.ct, phase=0)[0], read_points(args.esophagus))
    else:
        chest = Chest.procedural(Heart(args.seed))
        write_volume(chest.ct, paths[2])
        write_points(chest.esophagus, paths[3])
    rng = np.random.default_rng(args.seed)
    pair = chest.view(chest.probe(rng, args.flat), Scanner.random(rng), args.flat, args.size, args.seed)
    write_volume(pair.fixed, paths[0])
    write_transform(pair.moving_to_fixed, paths[1])
    print("Wrote", *paths, sep="\n  ")
    return 0
