"""The options that every training command shares, and the settings that they make."""

import argparse
import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from usreg.errors import InputError
from usreg.options import DEVICES

from .presets import NETWORKS, PRESETS, Preset


def number(kind: type, low: float, high: float = math.inf) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= kind(text) < high:
            bound = f" and below {high}" if high < math.inf else ""
            raise argparse.ArgumentTypeError(f"must be at least {low}{bound}, got {text}")
        return kind(text)

    return number


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder for each patient (default: the simulator)")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="preprocessed recordings; enough without --data")


def add_preset_options(parser: argparse.ArgumentParser, network: str | None = None) -> None:
    """`network` is for a command that knows only one."""
    if network is None:
        parser.add_argument("--network", choices=NETWORKS, help="takes its first preset (default: descriptor)")
    parser.set_defaults(network=network)
    presets = [name for name, preset in PRESETS.items() if network in (None, preset.settings.network)]
    parser.add_argument("--preset", choices=presets, help="the settings that the other options change")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="one of the `options` in a run's config.json"
    )


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the same command resumes in it")
    parser.add_argument("--steps", type=number(int, 1))
    parser.add_argument("--batch", type=number(int, 1), help="pairs in a step, for each process")
    parser.add_argument("--learning-rate", type=number(float, 1e-12))
    parser.add_argument("--seed", type=number(int, 0, 2**30))
    parser.add_argument("--validations", type=number(int, 1), help="how many, after the one before training")
    parser.add_argument("--start", metavar="FILE", help='weights to start from, "shipped", or "" for random ones')
    add_device_option(parser)


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, default=DEVICES[0])


def chosen_preset(args: argparse.Namespace) -> Preset:
    """The preset, with whatever the command line changes in it."""
    network = args.network or "descriptor"
    preset = PRESETS[args.preset] if args.preset else next(p for p in PRESETS.values() if p.settings.network == network)
    settings = preset.settings
    if args.network not in (None, settings.network):
        raise InputError(f"the preset {args.preset} trains the {settings.network} network, not {args.network}")
    names = vars(settings).keys() - {"network", "data"}
    given = {name: value for name, value in vars(args).items() if name in names and value is not None}
    options = settings.options | dict(_option(text, settings.options) for text in args.set)
    return replace(preset, settings=replace(settings, **given, options=options))


def _option(text: str, defaults: dict[str, Any]) -> tuple[str, Any]:
    """The value must be of its default's type. A whole number counts something, and a fraction is not negative."""
    name, _, typed = text.partition("=")
    if name not in defaults:
        raise InputError(f"--set {text}: the name must be one of {', '.join(defaults)}")
    kind = type(defaults[name])
    try:
        value = json.loads(typed) if kind in (bool, list) else kind(typed)
    except ValueError:
        value = None
    if not isinstance(value, kind) or (kind in (int, float) and not (kind is int) <= value < math.inf):
        raise InputError(f"--set {text}: expected a value like {json.dumps(defaults[name])}")
    return name, value
