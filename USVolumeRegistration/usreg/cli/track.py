"""Follow the probe through every frame of SEQUENCE, against REFERENCE."""

import argparse
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from usreg.cli.arguments import add_engine_options, add_reference_options, add_spacing_option, engine_options
from usreg.cli.report import NOT_TRUSTED, TRUSTED, as_rows, made_with, needing_memory, print_error
from usreg.errors import InputError

if TYPE_CHECKING:
    from usreg.files import Sequence
    from usreg.files.choices import Choice
    from usreg.result import Registration
    from usreg.volume import Volume

_OUTPUTS = {"Transforms": "transforms.seq.mrb", "Table": "track.csv", "Plot": "track.png"}
_STABILISED = "stabilised.seq.nrrd"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", type=Path, metavar="REFERENCE", help="one heartbeat, or one volume")
    parser.add_argument(
        "sequences",
        type=Path,
        nargs="+",
        metavar="SEQUENCE",
        help="the volumes or 2D images to follow, in order; one may be REFERENCE",
    )

    outputs = parser.add_argument_group("outputs")
    outputs.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help=f"the folder for {', '.join(_OUTPUTS.values())}"
    )
    outputs.add_argument(
        "--stabilised", action="store_true", help=f"also write {_STABILISED}: SEQUENCE, aligned, on REFERENCE's grid"
    )

    inputs = parser.add_argument_group("inputs")
    add_reference_options(inputs)
    inputs.add_argument(
        "--second-plane", type=Path, metavar="FILE", help="the other plane of a biplane that is the last SEQUENCE"
    )
    add_spacing_option(inputs, "reference", "sequence")
    add_engine_options(parser)


def run(args: argparse.Namespace) -> int:
    from usreg.files import check_outputs
    from usreg.files.atomic import written_together
    from usreg.files.choices import Choice, read_ahead

    paths = {label: args.output / name for label, name in _OUTPUTS.items()}
    stabilised = args.output / _STABILISED
    if args.stabilised:
        paths["Stabilised"] = stabilised
    if args.output.is_file():
        raise InputError(f"{args.output}: it is a file, where the name of a folder is expected")
    inputs = list(filter(None, (args.reference, *args.sequences, args.second_plane, args.mask, args.weights)))
    check_outputs(paths.values(), inputs)

    beat = Choice(args.reference, args.reference_frames, args.reference_spacing or args.spacing)
    spacing = args.sequence_spacing or args.spacing
    clips = [Choice(path, spacing=spacing) for path in filter(None, (*args.sequences, args.second_plane))]
    with read_ahead(beat, *clips) as (beat, *clips):
        from tqdm import tqdm

        from usreg.recordings import Recording
        from usreg.reports.track import write_frames, write_stabilised, write_transforms
        from usreg.reports.track_plot import write_plot
        from usreg.tracking.tracker import Tracker

        reference = Recording.read(beat, "reference")
        sequence, images = _read(clips[: len(args.sequences)], clips[-1] if args.second_plane else None)
    tracker = Tracker(reference.frames, mask=args.mask, **engine_options(args))
    results, lost = [], 0
    with tqdm(images, "Tracking", unit="frame") as progress:
        for frame in progress:
            results.append(tracker.update(frame).made_with(**reference.typed, **clips[0].typed("sequence")))
            lost += not results[-1].trusted
            progress.set_postfix(lost=lost, refresh=False)

    failure = None
    with written_together():
        write_transforms(results, sequence, paths["Transforms"])
        write_frames(results, sequence, reference.numbers, paths["Table"])
        write_plot(results, sequence.times, paths["Plot"])
        try:
            if args.stabilised:
                with needing_memory(stabilised):
                    write_stabilised(results, sequence, reference.frames[0], stabilised)
        except InputError as error:  # too little memory or disk, which must not cost the poses
            failure = error
            del paths["Stabilised"]
        if "Stabilised" not in paths:
            _set_aside(stabilised, inputs)
    print(as_rows(_summary(results, tracker.views) | {label: str(path) for label, path in paths.items()}))
    if failure:
        raise failure
    return NOT_TRUSTED if lost else TRUSTED


def _read(choices: list["Choice"], second_plane: "Choice | None") -> tuple["Sequence", list[tuple["Volume", ...]]]:
    """The files as one sequence, which has times only if it is one file, and the images of each of its frames."""
    from usreg.files import Sequence

    clips = [choice.read_sequence() for choice in choices]
    images: list[tuple[Volume, ...]] = [(frame,) for clip in clips for frame in clip.frames]
    if second_plane:
        first, second = clips[-1].frames, second_plane.read_sequence().frames
        if len(first) != len(second) or any(min(frames[0].voxels.shape) > 1 for frames in (first, second)):
            raise InputError(f"{second_plane.path}: it and {choices[-1].path} must hold the same number of 2D images")
        images[-len(first) :] = zip(first, second, strict=True)
    return clips[0] if len(clips) == 1 else Sequence(tuple(planes[0] for planes in images), None), images


def _set_aside(path: Path, inputs: list[Path]) -> None:
    """An earlier run's stabilised frames must not pass for those of the new poses."""
    from usreg.files import check_outputs

    earlier = path.with_name(f"earlier-{path.name}")
    with suppress(InputError, OSError):  # there are none, or this run has read them
        check_outputs([path, earlier], inputs)
        path.replace(earlier)
        print_error(f"{path}: it was from an earlier run, and is now called {earlier.name}")


def _summary(results: list["Registration"], views: int) -> dict[str, str]:
    from statistics import median

    trusted = [result for result in results if result.trusted]
    rows = {"Trusted": f"{len(trusted)} of {len(results)} frames"}
    if reasons := Counter(result.reason for result in results if not result.trusted):
        rows["LOST"] = f"{reasons.total()} of {len(results)} frames. {reasons.most_common(1)[0][0]}"
    if moved := [result for result in trusted if result.is_motion]:
        degrees, mm = max(result.rotation_deg for result in moved), max(result.shift_mm for result in moved)
        rows["Motion"] = f"up to {degrees:.1f} degrees, {mm:.1f} mm"
    if trusted:
        rows["Expected error"] = f"{median(result.expected_error_mm for result in trusted):.1f} mm in the median frame"
    if views > 1:
        rows["Views"] = f"{views - 1} learned besides the reference's"
    device = Counter(result.device for result in results).most_common(1)[0][0]
    return rows | {
        "Rate": f"{len(results) / sum(result.seconds for result in results):.1f} frames a second on {device}",
        "Made with": made_with(results[0]),
    }
