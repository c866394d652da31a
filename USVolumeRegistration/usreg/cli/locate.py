"""Find the pose of a 2D or 3D ultrasound image in a CT."""

import argparse
from functools import partial
from pathlib import Path

from usreg.cli.outputs import Shown, add_output_options, check, deliver
from usreg.errors import InputError
from usreg.options import DEVICES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "us", type=Path, metavar="US", help="the ultrasound or its loop, 2D or 3D; it is the fixed image"
    )
    parser.add_argument("ct", type=Path, metavar="CT", help="a CT, a gated sequence, or the slice in the plane of US")
    parser.add_argument(
        "--esophagus", type=Path, metavar="FILE", help="points or a segment in CT, to narrow the search"
    )
    parser.add_argument("--initial", type=Path, metavar="FILE", help="a rough transform for CT, or: landmarks")
    parser.add_argument("--second-plane", type=Path, metavar="FILE", help="the other image or loop of a biplane view")
    parser.add_argument(
        "--phase", default="", help="of US from the R wave, such as 0.7 or 70%% (default: the frame that fits best)"
    )
    parser.add_argument("--same-phase", action="store_true", help="state that US shows the cardiac phase of CT")
    parser.add_argument(
        "--frame", "--frames", metavar="N", default="", help="of US, from 0, such as 4 or 2-11 (default: all)"
    )
    parser.add_argument("--spacing", metavar="MM", default="", help="the voxel spacing of US in place of the file's")
    parser.add_argument("--device", choices=DEVICES, default=DEVICES[0], help="where to compute (default: %(default)s)")
    parser.add_argument("--weights", type=Path, metavar="FILE", help="for a CT slice: use the trained slice network")
    add_output_options(parser, "US", "CT", "the contours of CT on US, beside CT in the same planes")


def run(args: argparse.Namespace) -> int:
    from usreg.batch.jobs.locate import read_phase
    from usreg.ct.choices import Views
    from usreg.ct.landmarks import read_pair, read_start
    from usreg.files.choices import Choice

    check(args, (args.us, args.ct, args.esophagus, args.second_plane))
    landmarks = read_pair(args.fixed_landmarks, args.moving_landmarks)
    start = read_start(args.initial, landmarks)
    views = Views.read(
        Choice(args.us, args.frame, args.spacing), args.ct, args.esophagus, start, read_phase(args.phase)
    )
    if args.second_plane:
        views = views.with_second_plane(Choice(args.second_plane, args.frame, args.spacing))
    if args.weights and not views.is_slice:
        raise InputError(f"{args.ct}: it is a 3D CT, and --weights serves only a CT slice")
    result = views.locate(args.same_phase, args.device, args.weights)

    def show() -> Shown:
        from usreg.reports.showing import draw_views

        return Shown(*views.shown(result), partial(draw_views, views, result), {}, {})

    return deliver(args, result, show, landmarks)
