"""Follow the probe in the images of an OpenIGTLink server, and send back its pose."""

import argparse
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from usreg.cli.arguments import add_engine_options, add_reference_options, engine_options
from usreg.cli.report import NOT_TRUSTED, TRUSTED, as_rows, logged_to_stderr
from usreg.errors import InputError
from usreg.live.address import Address

_NAME_BYTES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", type=Path, metavar="REFERENCE", help="one heartbeat, or one volume")

    link = parser.add_argument_group("link")
    link.add_argument("--connect", required=True, metavar="HOST:PORT", help="the server that sends the images")
    link.add_argument(
        "--publish",
        metavar="[HOST:]PORT",
        help="send the poses to the programs that connect here, and not to the server (default host: 127.0.0.1)",
    )
    link.add_argument("--image", metavar="NAME", help="track only the images of this name")
    link.add_argument("--count", type=int, metavar="N", help="stop after N images (default: at Ctrl+C)")

    inputs = parser.add_argument_group("inputs")
    inputs.add_argument(
        "--fusion", type=Path, metavar="FILE", help="the transform that places a CT on REFERENCE; adds ProbeToCT"
    )
    add_reference_options(inputs)
    inputs.add_argument("--reference-spacing", metavar="MM", default="", help="voxel spacing in place of REFERENCE's")
    add_engine_options(parser)


def run(args: argparse.Namespace) -> int:
    source, publish = Address.parse(args.connect), None if args.publish is None else Address.parse(args.publish)
    if source.port == 0:
        raise InputError(f"--connect needs the server's port, from 1 to 65535, got {args.connect}")
    if args.count is not None and not 0 < args.count < 2**31:
        raise InputError(f"--count must be from 1 to {2**31 - 1}, got {args.count}")
    if args.image is not None and not (args.image.isascii() and len(args.image) <= _NAME_BYTES):
        raise InputError(f"--image: a name in OpenIGTLink is at most {_NAME_BYTES} ASCII characters, got {args.image}")

    import usreg
    from usreg.files.choices import Choice
    from usreg.live.link import Link
    from usreg.recordings import Recording
    from usreg.scan.inputs import as_mask, as_matrix

    fusion = as_matrix(args.fusion) if args.fusion else None
    reference = Recording.read(Choice(args.reference, args.reference_frames, args.reference_spacing), "reference")
    # Reasons go out on the network and may name an input. A file's name may be the patient's.
    frames = [replace(frame, name="reference") for frame in reference.frames]
    if mask := as_mask(args.mask, "reference"):
        mask = replace(mask, name="reference mask")
    tracker = usreg.Tracker(frames, mask=mask, **engine_options(args))
    trusted: Counter[bool] = Counter()
    with (
        logged_to_stderr("usreg.live"),
        closing(Link(tracker, source, publish=publish, image=args.image, ct_to_reference=fusion)) as link,
    ):
        try:
            for reply in islice(link.follow(), args.count):
                trusted[reply.trusted] += 1
        finally:
            skipped = f"{link.inbox.skipped} images, for a newer one"
            print(as_rows({"Trusted": f"{trusted[True]} of {trusted.total()} images", "Skipped": skipped}))
    return NOT_TRUSTED if trusted[False] else TRUSTED
