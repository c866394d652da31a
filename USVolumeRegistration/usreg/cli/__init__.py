"""The `usreg` command.

Each command is a module with `add_arguments(parser)` and `run(args) -> int`; its docstring is its help.
It imports the engine inside `run`, so that `--help` and usage errors need neither torch nor SimpleITK.
"""

import argparse
import gc
import sys

from usreg import __version__
from usreg.cli import apply, batch, demo, live, locate, register, replay, simulate, stitch, track, train
from usreg.cli.report import BAD_INPUT, INTERRUPTED, native_stderr_muted, print_error
from usreg.errors import OUT_OF_MEMORY, InputError, is_out_of_memory

_COMMANDS = {
    "demo": demo,
    "register": register,
    "batch": batch,
    "track": track,
    "stitch": stitch,
    "live": live,
    "replay": replay,
    "locate": locate,
    "apply": apply,
    "simulate": simulate,
}
_STATUSES = "exit status: 0 trusted, 2 bad input, bad usage or too little memory, 3 ran but not trusted"
_BRIEF = ("demo", "register", "locate")
"""The CPU finishes these before CUDA has started, which takes about three seconds."""


def program() -> int:
    """`main`, as a process of its own. Garbage collection would go through torch's many objects again and again."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()  # Python collects several times more as it exits
    return status


def main(argv: list[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    if argv and argv[0] in train.COMMANDS:
        return train.run(argv)
    try:
        args = _parser().parse_args(argv)
    except SystemExit as stop:  # argparse has printed the help, or the usage error
        return int(stop.code or 0)
    if args.command in _BRIEF and args.device == "auto":
        args.device = "cpu"
    try:
        with native_stderr_muted():
            return _COMMANDS[args.command].run(args)
    except InputError as error:
        print_error(str(error))
        return BAD_INPUT
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        print_error(OUT_OF_MEMORY)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("usreg: interrupted", file=sys.stderr)
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="usreg",
        description="Fuse a CT with ultrasound, and follow the probe. Research software, not a medical device.",
        epilog=_STATUSES,
    )
    parser.add_argument("--version", action="version", version=f"usreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, epilog=_STATUSES)
        )
    for name, summary in train.COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
