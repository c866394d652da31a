"""The commands of the trainer. It is the folder `training/`, which pip installs as `usreg.training`."""

from importlib import import_module
from importlib.util import find_spec

from usreg.cli.report import BAD_INPUT, print_error

COMMANDS = {
    "train": "Train a network on your own recordings, or on the simulator.",
    "compare": "Tell whether a run's weights beat the shipped ones on its held-out patients.",
    "prepare": "Only preprocess recordings, to train on another machine.",
    "experiment": "Repeat the thesis's experiments.",
}
_PACKAGE = "usreg.training"


def run(argv: list[str]) -> int:
    """The trainer reads its own options."""
    if find_spec(_PACKAGE) is None:
        print_error('this copy of usreg has no trainer; in a clone of the repository, run: pip install ".[train]"')
        return BAD_INPUT
    return import_module(f"{_PACKAGE}.__main__").main(argv, "usreg")
