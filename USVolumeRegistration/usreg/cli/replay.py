"""Serve a recording over OpenIGTLink, to try `usreg live` without a scanner."""

import argparse
from contextlib import closing
from pathlib import Path

from usreg.cli.arguments import add_spacing_option
from usreg.cli.report import logged_to_stderr
from usreg.errors import InputError
from usreg.live.address import LOOPBACK, Address

_SLOWEST_HZ, _FASTEST_HZ = 0.01, 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sequence", type=Path, metavar="SEQUENCE", help="the images to serve")
    parser.add_argument(
        "--listen",
        metavar="[HOST:]PORT",
        default=f"{LOOPBACK}:18944",
        help="anyone who can reach this address gets the images (default: %(default)s, this computer only)",
    )
    parser.add_argument("--rate", type=float, metavar="HZ", help="images a second (default: as recorded, or else 10)")
    parser.add_argument("--once", action="store_true", help="stop after the last image (default: repeat until Ctrl+C)")
    add_spacing_option(parser)


def run(args: argparse.Namespace) -> int:
    address = Address.parse(args.listen)
    if args.rate is not None and not _SLOWEST_HZ <= args.rate <= _FASTEST_HZ:
        raise InputError(f"--rate must be from {_SLOWEST_HZ} to {_FASTEST_HZ}, got {args.rate:g}")

    from usreg.files.choices import Choice
    from usreg.live.replay import frame_durations, pack_frames, replay
    from usreg.live.server import Server

    sequence = Choice(args.sequence, spacing=args.spacing).read_sequence()
    frames, durations = pack_frames(sequence), frame_durations(sequence, args.rate)
    del sequence  # the messages hold a copy of it
    with logged_to_stderr("usreg.live"), closing(Server(address)) as server:
        replay(server, frames, durations, args.once)
    return 0
