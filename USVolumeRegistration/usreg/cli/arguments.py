"""Options that several commands share."""

import argparse
from pathlib import Path
from typing import Any

from usreg.options import DEVICES, FILTERS, METHODS


def add_engine_options(parser: argparse.ArgumentParser, with_method: bool = False) -> None:
    group = parser.add_argument_group("engine")
    if with_method:
        group.add_argument(
            "--method",
            choices=METHODS,
            default=METHODS[0],
            help="search at any rotation (default), only refine the starting pose (local), or use the thesis's network",
        )
    group.add_argument("--filter", choices=FILTERS, default=FILTERS[0], help="speckle filter (default: %(default)s)")
    group.add_argument("--device", choices=DEVICES, default=DEVICES[0], help="where to compute (default: %(default)s)")
    group.add_argument(
        "--weights", type=Path, metavar="FILE", help="a .safetensors file in place of the shipped weights"
    )


def engine_options(args: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `usreg.register` or `usreg.Tracker`."""
    return {name: getattr(args, name) for name in ("method", "filter", "device", "weights") if name in args}


def add_reference_options(inputs: argparse._ActionsContainer) -> None:
    """Which part of REFERENCE a tracker uses."""
    inputs.add_argument(
        "--reference-frames",
        metavar="N",
        default="",
        help="the frames of REFERENCE that make one heartbeat, from 0, such as 0-11 (default: all)",
    )
    inputs.add_argument("--mask", type=Path, metavar="FILE", help="use REFERENCE only in this mask, or in FILE#SEGMENT")


def add_spacing_option(parser: argparse._ActionsContainer, *roles: str) -> None:
    """--spacing, and one more option for each of the files in `roles`."""
    parser.add_argument(
        "--spacing",
        metavar="MM",
        default="",
        help="voxel spacing in place of the files' own, such as 0.7 or 0.7x0.7x0.5 (i, j, k)",
    )
    for role in roles:
        parser.add_argument(f"--{role}-spacing", metavar="MM", help=f"--spacing for {role.upper()} alone")
