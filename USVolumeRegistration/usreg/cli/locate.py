"""Find the pose of a 2D or 3D ultrasound image in a CT."""

import argparse
from pathlib import Path

from usreg.cli.report import NOT_TRUSTED, TRUSTED, as_json, as_text, print_withheld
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
    parser.add_argument("--initial", type=Path, metavar="FILE", help="a rough placement of CT, as a transform")
    parser.add_argument("--phase", type=float, help="of US, 0 to 1 from the R wave (default: the frame that fits best)")
    parser.add_argument("--same-phase", action="store_true", help="state that US shows the cardiac phase of CT")
    parser.add_argument(
        "--frame", "--frames", metavar="N", default="", help="of US, from 0, such as 4 or 2-11 (default: all)"
    )
    parser.add_argument("--spacing", metavar="MM", default="", help="the voxel spacing of US in place of the file's")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="the transform for CT: .tfm or .h5")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--force", action="store_true", help="write the transform even if not trusted")
    parser.add_argument("--device", choices=DEVICES, default=DEVICES[0], help="where to compute (default: %(default)s)")
    parser.add_argument("--weights", type=Path, metavar="FILE", help="for a CT slice: use the trained slice network")


def run(args: argparse.Namespace) -> int:
    from usreg.ct.choices import Views
    from usreg.files import check_outputs
    from usreg.files.choices import Choice
    from usreg.files.formats import TRANSFORMS, require_extension

    if args.output:
        check_outputs([args.output], filter(None, (args.us, args.ct, args.esophagus, args.initial, args.weights)))
        require_extension(args.output, TRANSFORMS)
    views = Views.read(Choice(args.us, args.frame, args.spacing), args.ct, args.esophagus, args.initial, args.phase)
    if args.weights and not views.is_slice:
        raise InputError(f"{args.ct}: it is a 3D CT, and --weights serves only a CT slice")
    result = views.locate(args.same_phase, args.device, args.weights)

    rows = {
        f"{name.upper()} frame": f"{n:.0f}"
        for name in ("ct", "us")
        if (n := result.signs.get(f"{name}_frame")) is not None
    }
    accepted = result.trusted or args.force
    if args.output and accepted:
        result.save(args.output)
        rows["Transform"] = str(args.output)
    print(as_json(result) if args.json else as_text(result, rows))
    if args.output and not accepted:
        print_withheld(args.output)
    return TRUSTED if result.trusted else NOT_TRUSTED
