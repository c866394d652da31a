"""Carry a volume, a label map or markups through a saved transform."""

import argparse
from pathlib import Path

from usreg.cli.report import as_rows
from usreg.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("transform", type=Path, metavar="TRANSFORM", help="as written by register or locate")
    parser.add_argument(
        "input", type=Path, metavar="FILE", help="a volume, sequence, label map, segmentation or points"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", required=True)
    parser.add_argument(
        "--inverse", action="store_true", help="from the fixed image to the moving one, as from ultrasound to CT"
    )
    parser.add_argument(
        "--onto", type=Path, metavar="FILE", help="resample on this image's grid (default: change only the header)"
    )
    parser.add_argument(
        "--interpolation", choices=("linear", "nearest"), help="for --onto (default: nearest for labels, else linear)"
    )


def run(args: argparse.Namespace) -> int:
    import numpy as np

    from usreg.files import check_outputs
    from usreg.reports.carry import carry_image, carry_points, is_points
    from usreg.scan.inputs import as_matrix

    if args.interpolation and not args.onto:
        raise InputError("--interpolation needs --onto: without it only the header changes")
    check_outputs([args.output], filter(None, (args.transform, args.input, args.onto)))
    matrix = as_matrix(args.transform)
    matrix = np.linalg.inv(matrix) if args.inverse else matrix
    if is_points(args.input):
        if args.onto:
            raise InputError(f"{args.input}: it holds points, which have no grid; leave out --onto")
        done = carry_points(args.input, matrix, args.output)
    else:
        labels = None if args.interpolation is None else args.interpolation == "nearest"
        done = carry_image(args.input, matrix, args.output, args.onto, labels)
    way = "from the fixed image to the moving" if args.inverse else "from the moving image to the fixed"
    print(as_rows({"Carried": f"{done}, {way}", "Written": str(args.output)}))
    return 0
