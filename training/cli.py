"""Train the networks of usreg on your own recordings, or on the simulator."""

import argparse
import sys
from pathlib import Path

from usreg.cli.report import BAD_INPUT, INTERRUPTED, print_error
from usreg.errors import InputError

from .arguments import add_data_options, add_device_option, add_preset_options, add_training_options, number
from .comparison.command import compare_command
from .experiments.arms import EXPERIMENTS
from .experiments.commands import cost_command, experiment_command
from .runs import prepare_command, train_command


def main(argv: list[str] | None = None, prog: str = "python -m training") -> int:
    """Run one command, and return its exit status."""
    try:
        args = _parser(prog).parse_args(argv)
        args.run(args)
    except SystemExit as stop:  # argparse has printed the help, or the usage error
        return int(stop.code or 0)
    except InputError as error:
        print_error(str(error))
        return BAD_INPUT
    except KeyboardInterrupt:
        print("interrupted; the same command resumes from the last checkpoint", file=sys.stderr)
        return INTERRUPTED
    return 0


def _parser(prog: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    train = commands.add_parser("train", help="train a network, and write weights.safetensors")
    add_data_options(train)
    add_preset_options(train)
    add_training_options(train)
    train.add_argument("--held-out", type=number(float, 0, 1), metavar="SHARE", help="of the patients, for validation")
    train.add_argument("--mixed-precision", action=argparse.BooleanOptionalAction)
    train.set_defaults(run=train_command)

    compare = commands.add_parser("compare", help="a run's weights beside the shipped ones, on its held-out patients")
    compare.add_argument("folder", type=Path, metavar="RUN", help="the --out of a finished run")
    compare.add_argument("--data", type=Path, required=True, metavar="DIR", help="the --data of that run")
    compare.add_argument("--pairs", type=number(int, 1), default=240, help="of known motion (default: %(default)s)")
    compare.add_argument("--seed", type=number(int, 0, 2**30), default=0)
    add_device_option(compare)
    compare.set_defaults(run=compare_command)

    prepare = commands.add_parser("prepare", help="only preprocess --data into --cache, to train on another machine")
    add_data_options(prepare)
    add_preset_options(prepare)
    prepare.set_defaults(run=prepare_command)

    experiment = commands.add_parser("experiment", help="repeat the thesis's experiments: a table and a plot of each")
    experiment.add_argument("names", nargs="+", choices=EXPERIMENTS, metavar="NAME", help=", ".join(EXPERIMENTS))
    experiment.add_argument("--folds", type=int, default=5, help="(default: %(default)s)")
    experiment.add_argument("--seeds", type=number(int, 1), default=1, help="how often to train each fold (default: 1)")
    add_data_options(experiment)
    add_preset_options(experiment, network="thesis")
    add_training_options(experiment)
    experiment.set_defaults(run=experiment_command)

    cost = commands.add_parser("cost", help="time and memory of the thesis's network, in full and mixed precision")
    cost.add_argument("--batch", type=number(int, 2))
    add_preset_options(cost, network="thesis")
    add_device_option(cost)
    cost.set_defaults(run=cost_command)
    return parser
