"""Join overlapping volumes into one wide volume, or heartbeats into one wide heartbeat."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from usreg.cli.arguments import add_engine_options, add_spacing_option, engine_options
from usreg.cli.report import NOT_TRUSTED, TRUSTED, as_json, as_rows, made_with, needing_memory, print_error
from usreg.errors import InputError

if TYPE_CHECKING:
    from usreg.result import Registration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recordings",
        type=Path,
        nargs="+",
        metavar="RECORDING",
        help="two or more volumes or heartbeats, in any order; the first gives the coordinates",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="the mosaic; a heartbeat needs a .nrrd file"
    )
    parser.add_argument("--json", action="store_true", help="print a list with each recording's result as JSON")
    add_spacing_option(parser)
    add_engine_options(parser)


def run(args: argparse.Namespace) -> int:
    from usreg.files import check_outputs, write_volume
    from usreg.files.choices import Choice, read_ahead
    from usreg.files.formats import VOLUME_OUTPUTS, require_extension
    from usreg.files.write_sequences import write_volume_sequence

    check_outputs([args.output], filter(None, (*args.recordings, args.weights)))
    require_extension(args.output, VOLUME_OUTPUTS)
    with read_ahead(*(Choice(path, spacing=args.spacing) for path in args.recordings)) as choices:
        from usreg.tracking.mosaic import stitch

        sequences = [choice.read_sequence() for choice in choices]
    if len(sequences[0].frames) > 1 and args.output.suffix.lower() != ".nrrd":
        raise InputError(f"{args.output}: a wide heartbeat is written as NRRD; name the file such as wide.seq.nrrd")
    mosaic = stitch(sequences, **engine_options(args))
    results, wide = mosaic.registrations, mosaic.volume
    joined = results[0].trusted and any(result.trusted for result in results[1:])
    rows = {f"Recording {n}": _in_words(*pair) for n, pair in enumerate(zip(args.recordings, results, strict=True))}
    rows["Made with"] = made_with(results[0])
    try:
        with needing_memory(args.output):
            if not joined:
                print_error(f"{args.output}: not written, since no recording could be joined to the first")
            elif len(mosaic.frames) == 1:
                write_volume(wide, args.output)
            else:
                frames = (frame.voxels for frame in mosaic.frames)
                write_volume_sequence(frames, wide, wide.voxels.dtype == "uint8", sequences[0].index, args.output)
        rows |= {"Mosaic": str(args.output)} if joined else {}
    finally:
        print(json.dumps([json.loads(as_json(result)) for result in results]) if args.json else as_rows(rows))
    return TRUSTED if all(result.trusted for result in results) else NOT_TRUSTED


def _in_words(path: Path, result: "Registration") -> str:
    if not result.trusted:
        return f"{path}: LEFT OUT. {result.reason}"
    motion = f"{result.rotation_deg:.1f} degrees, {result.shift_mm:.1f} mm, " if result.is_motion else ""
    return f"{path}: {motion}expected error up to {result.expected_error_mm:.1f} mm"
