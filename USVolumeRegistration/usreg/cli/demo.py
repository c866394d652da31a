"""Simulate a probe movement, register it, and compare with the truth."""

import argparse
from pathlib import Path

from usreg.cli.arguments import add_engine_options, engine_options
from usreg.cli.report import NOT_TRUSTED, TRUSTED, as_text
from usreg.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("usreg-demo"),
        metavar="DIR",
        help="the folder for the picture and the simulated volumes (default: %(default)s)",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="another heart and movement (default: 0)")
    add_engine_options(parser)


def run(args: argparse.Namespace) -> int:
    import numpy as np

    import usreg
    from usreg.files import write_transform, write_volume
    from usreg.reports.picture import draw_picture, write_picture
    from usreg.simulation import probe_movement

    if args.seed < 0:
        raise InputError(f"the seed must be 0 or more, got {args.seed}")
    print("Simulating two TEE volumes of one heart, with the probe moved between them.", flush=True)
    pair = probe_movement(seed=args.seed)
    result = usreg.register(pair.fixed, pair.moving, **engine_options(args))

    picture = args.output / "before-after.png"
    write_picture(draw_picture(pair.fixed, pair.moving, result), picture)
    write_volume(pair.fixed, args.output / "simulated-fixed.nrrd")
    write_volume(pair.moving, args.output / "simulated-moving.nrrd")
    write_transform(pair.moving_to_fixed, args.output / "simulated-truth.tfm")
    before, after = pair.error_mm(np.eye(4)), pair.error_mm(result.moving_to_fixed)
    print(as_text(result, {"True error": f"{after:.2f} mm, from {before:.1f} mm before", "Picture": str(picture)}))
    return TRUSTED if result.trusted else NOT_TRUSTED
