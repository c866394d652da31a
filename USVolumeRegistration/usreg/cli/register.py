"""Find the rigid motion that lays MOVING over FIXED."""

import argparse
from functools import partial
from pathlib import Path

from usreg.cli.arguments import add_engine_options, add_spacing_option, engine_options
from usreg.cli.outputs import Shown, add_output_options, check, deliver

_ROLES = ("fixed", "moving")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "fixed", type=Path, metavar="FIXED", help="the reference volume or loop: NRRD, NIfTI, MetaImage or DICOM"
    )
    parser.add_argument("moving", type=Path, metavar="MOVING", help="the volume or loop taken after the probe moved")

    add_output_options(parser, "FIXED", "MOVING", "before and after, in three planes")

    inputs = parser.add_argument_group("inputs")
    inputs.add_argument("--initial", type=Path, metavar="FILE", help="a transform to start from, or: landmarks")
    add_spacing_option(inputs, *_ROLES)
    loops = parser.add_argument_group("sequences", "Frames of like cardiac phase are found from the images by default.")
    for role in _ROLES:
        name = role.upper()
        inputs.add_argument(
            f"--{role}-mask",
            type=Path,
            metavar="FILE",
            help=f"use {name} only in this mask or segmentation, or in FILE#SEGMENT",
        )
        loops.add_argument(
            f"--{role}-frame",
            f"--{role}-frames",
            metavar="N",
            default="",
            help=f"use these frames of {name}, from 0, such as 4, 0,5 or 2-11; two lists are paired in order",
        )
        loops.add_argument(
            f"--{role}-r-waves",
            metavar="S",
            default="",
            help=f"use {name}'s end-diastole and end-systole, from R-wave times in seconds, such as 0.1,0.95",
        )
    add_engine_options(parser, with_method=True)


def run(args: argparse.Namespace) -> int:
    from usreg.ct.landmarks import read_pair, read_start
    from usreg.files.choices import Choice, read_ahead

    check(args, (args.fixed, args.moving, args.fixed_mask, args.moving_mask))
    landmarks = read_pair(args.fixed_landmarks, args.moving_landmarks)
    with read_ahead(
        Choice(args.fixed, args.fixed_frame, args.fixed_spacing or args.spacing, args.fixed_r_waves),
        Choice(args.moving, args.moving_frame, args.moving_spacing or args.spacing, args.moving_r_waves),
    ) as choices:
        from usreg.recordings import Recordings

        recordings = Recordings.read(*choices)
    options = {"fixed_mask": args.fixed_mask, "moving_mask": args.moving_mask, **engine_options(args)}
    result = recordings.register(initial=read_start(args.initial, landmarks), **options)

    def show() -> Shown:
        from usreg.reports.picture import draw_picture

        (fixed, fixed_frames), (moving, moving_frames) = recordings.at_like_phases(result)
        draw = partial(draw_picture, fixed, moving, result)
        if len(recordings.fixed.frames) + len(recordings.moving.frames) == 2:
            return Shown(fixed, moving, draw, {}, {})
        rows = {"Frames shown": f"fixed {_in_words(fixed_frames)}, moving {_in_words(moving_frames)}"}
        fields = {"fixed_frames_shown": fixed_frames, "moving_frames_shown": moving_frames}
        return Shown(fixed, moving, draw, rows, fields)

    return deliver(args, result, show, landmarks)


def _in_words(frames: tuple[int, ...]) -> str:
    return " blended with ".join(map(str, frames))
