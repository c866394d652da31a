"""Find the rigid motion that lays MOVING over FIXED."""

import argparse
from pathlib import Path

from usreg.cli.arguments import add_engine_options, add_spacing_option, engine_options
from usreg.cli.report import NOT_TRUSTED, TRUSTED, as_json, as_text, needing_memory, print_withheld

_ROLES = ("fixed", "moving")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "fixed", type=Path, metavar="FIXED", help="the reference volume or loop: NRRD, NIfTI, MetaImage or DICOM"
    )
    parser.add_argument("moving", type=Path, metavar="MOVING", help="the volume or loop taken after the probe moved")

    outputs = parser.add_argument_group("outputs")
    outputs.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the transform, for Slicer and ITK: .tfm or .h5"
    )
    outputs.add_argument("--resampled", type=Path, metavar="FILE", help="MOVING, aligned, on the grid of FIXED")
    outputs.add_argument("--picture", type=Path, metavar="FILE", help="before and after, in three planes: .png or .jpg")
    outputs.add_argument("--json", action="store_true", help="print the result as JSON")
    outputs.add_argument("--force", action="store_true", help="write the transform and the volume even if not trusted")

    inputs = parser.add_argument_group("inputs")
    inputs.add_argument("--initial", type=Path, metavar="FILE", help="a rigid transform to start from")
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
    from usreg.files import write_volume
    from usreg.files.choices import Choice
    from usreg.recordings import Recordings
    from usreg.scan.resample import resample

    _check_outputs(args)
    recordings = Recordings.read(
        Choice(args.fixed, args.fixed_frame, args.fixed_spacing or args.spacing, args.fixed_r_waves),
        Choice(args.moving, args.moving_frame, args.moving_spacing or args.spacing, args.moving_r_waves),
    )
    options = {"fixed_mask": args.fixed_mask, "moving_mask": args.moving_mask, **engine_options(args)}
    result = recordings.register(initial=args.initial, **options)

    accepted = result.trusted or args.force
    written, shown = dict[str, str](), dict[str, tuple[int, ...]]()
    try:  # the result first, and it is printed whatever becomes of the far larger images
        if args.output and accepted:
            result.save(args.output)
            written["Transform"] = str(args.output)
        if args.picture or (args.resampled and accepted):
            (fixed, fixed_frames), (moving, moving_frames) = recordings.at_like_phases(result)
            if len(recordings.fixed.frames) + len(recordings.moving.frames) > 2:
                shown = {"fixed_frames_shown": fixed_frames, "moving_frames_shown": moving_frames}
                written["Frames shown"] = f"fixed {_in_words(fixed_frames)}, moving {_in_words(moving_frames)}"
        if args.picture:
            from usreg.reports.picture import write_picture

            with needing_memory(args.picture):
                write_picture(fixed, moving, result, args.picture)
            written["Picture"] = str(args.picture)
        if args.resampled and accepted:
            with needing_memory(args.resampled):
                write_volume(resample(moving.moved(result.moving_to_fixed), fixed), args.resampled)
            written["Resampled"] = str(args.resampled)
    finally:
        print(as_json(result, **shown) if args.json else as_text(result, written))
    for withheld in () if accepted else filter(None, (args.output, args.resampled)):
        print_withheld(withheld)
    return TRUSTED if result.trusted else NOT_TRUSTED


def _in_words(frames: tuple[int, ...]) -> str:
    return " blended with ".join(map(str, frames))


def _check_outputs(args: argparse.Namespace) -> None:
    from usreg.files import check_outputs
    from usreg.files.formats import PICTURES, TRANSFORMS, VOLUME_OUTPUTS, require_extension

    inputs = (args.fixed, args.moving, args.initial, args.fixed_mask, args.moving_mask, args.weights)
    check_outputs(filter(None, (args.output, args.resampled, args.picture)), filter(None, inputs))
    for path, extensions in ((args.output, TRANSFORMS), (args.resampled, VOLUME_OUTPUTS), (args.picture, PICTURES)):
        if path:
            require_extension(path, extensions)
