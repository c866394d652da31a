"""Train the networks of usreg on your own recordings, or on the simulator."""

import argparse
import sys

from usreg.cli.report import BAD_INPUT, INTERRUPTED, print_error
from usreg.errors import InputError

from .arguments import add_data_options, add_device_option, add_preset_options, add_training_options, number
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

    prepare = commands.add_parser("prepare", help="only preprocess --data into --cache, to train on another machine")
    add_data_options(prepare)
    add_preset_options(prepare)
    prepare.set_defaults(run=prepare_command)

    experiment = commands.add_parser("experiment", help="repeat the thesis's experiments: a table and a plot of each")
    experiment.add_argument("names", nargs="+", choices=EXPERIMENTS, metavar="NAME", help=", ".join(EXPERIMENTS))
    experiment.add_argument("--folds", type=int, default=5, help="(default: %(default)s)")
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
