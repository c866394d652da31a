"""What `register` and `locate` write and print, once they have a result."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from usreg.cli.report import NOT_TRUSTED, TRUSTED, as_json, as_text, needing_memory, print_withheld

if TYPE_CHECKING:
    from PIL.Image import Image

    from usreg.ct.landmarks import Landmarks
    from usreg.result import Registration
    from usreg.volume import Volume


class Shown(NamedTuple):
    """The frames that the picture and the resampled volume use, and what to say of them in text and in JSON."""

    fixed: "Volume"
    moving: "Volume"
    draw: Callable[[], "Image"]
    rows: dict[str, str]
    fields: dict[str, tuple[int, ...]]


def add_output_options(parser: argparse.ArgumentParser, fixed: str, moving: str, picture: str) -> None:
    """`fixed` and `moving` are what the command calls its images."""
    group = parser.add_argument_group("outputs")
    group.add_argument("-o", "--output", type=Path, metavar="FILE", help=f"the transform for {moving}: .tfm or .h5")
    group.add_argument("--resampled", type=Path, metavar="FILE", help=f"{moving}, aligned, on the grid of {fixed}")
    group.add_argument("--picture", type=Path, metavar="FILE", help=f"{picture}: .png or .jpg")
    group.add_argument("--json", action="store_true", help="print the result as JSON")
    group.add_argument("--force", action="store_true", help="write the transform and the volume even if not trusted")
    marks = parser.add_argument_group("landmarks", "Given the same points in both images, their error is reported.")
    for role, name in (("fixed", fixed), ("moving", moving)):
        flags = dict.fromkeys((f"--{role}-landmarks", f"--{name.lower()}-landmarks"))
        marks.add_argument(*flags, type=Path, metavar="FILE", help=f"in {name}: .mrk.json, .fcsv or a table")


def check(args: argparse.Namespace, inputs: Iterable[Path | None]) -> None:
    """Refuse bad outputs before any work."""
    from usreg.files import check_outputs
    from usreg.files.formats import PICTURES, TRANSFORMS, VOLUME_OUTPUTS, require_extension

    inputs = (*inputs, args.initial, args.weights, args.fixed_landmarks, args.moving_landmarks)
    check_outputs(filter(None, (args.output, args.resampled, args.picture)), filter(None, inputs))
    for path, extensions in ((args.output, TRANSFORMS), (args.resampled, VOLUME_OUTPUTS), (args.picture, PICTURES)):
        if path:
            require_extension(path, extensions)


def deliver(
    args: argparse.Namespace, result: "Registration", show: Callable[[], Shown], landmarks: "Landmarks | None"
) -> int:
    """Returns the exit status."""
    from usreg.files import write_volume
    from usreg.scan.resample import resample

    accepted = result.trusted or args.force
    rows, fields = dict[str, str](), dict[str, object]()
    if landmarks:
        fields |= (figures := landmarks.figures(result))
        rows["Landmarks"] = "{landmark_error_mm:.1f} mm apart, the worst of {landmarks} {landmark_error_max_mm:.1f} mm"
        rows["Landmarks"] = rows["Landmarks"].format(**figures)
    try:  # the result first, and it is printed whatever becomes of the far larger images
        if args.output and accepted:
            result.save(args.output)
            rows["Transform"] = str(args.output)
        if args.picture or (args.resampled and accepted):
            shown = show()
            rows |= shown.rows
            fields |= shown.fields
        if args.picture:
            from usreg.reports.picture import write_picture

            with needing_memory(args.picture):
                write_picture(shown.draw(), args.picture)
            rows["Picture"] = str(args.picture)
        if args.resampled and accepted:
            with needing_memory(args.resampled):
                write_volume(resample(shown.moving, shown.fixed, result), args.resampled)
            rows["Resampled"] = str(args.resampled)
    finally:
        print(as_json(result, **fields) if args.json else as_text(result, rows))
    for withheld in () if accepted else filter(None, (args.output, args.resampled)):
        print_withheld(withheld)
    return TRUSTED if result.trusted else NOT_TRUSTED
