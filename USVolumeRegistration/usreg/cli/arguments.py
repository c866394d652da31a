"""Options that several commands share."""

import argparse
from pathlib import Path
from typing import Any

from usreg.options import DEVICES, FILTERS


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("engine")
    group.add_argument("--filter", choices=FILTERS, default=FILTERS[0], help="speckle filter (default: %(default)s)")
    group.add_argument("--device", choices=DEVICES, default=DEVICES[0], help="where to compute (default: %(default)s)")
    group.add_argument(
        "--weights", type=Path, metavar="FILE", help="a .safetensors file in place of the shipped weights"
    )


def engine_options(args: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `usreg.register`."""
    return {"filter": args.filter, "device": args.device, "weights": args.weights}


def add_spacing_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--spacing", metavar="MM", help="voxel spacing in place of the files' own, such as 0.7 or 0.7x0.7x0.5 (i, j, k)"
    )
