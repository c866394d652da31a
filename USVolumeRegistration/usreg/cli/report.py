"""What the commands print, and how they exit."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING

from usreg.errors import OUT_OF_MEMORY, InputError, is_out_of_memory

if TYPE_CHECKING:
    from usreg.result import Registration

TRUSTED, BAD_INPUT, NOT_TRUSTED, INTERRUPTED = 0, 2, 3, 130


def as_text(result: "Registration", extra: dict[str, str]) -> str:
    """The result for a person, with `extra` rows below it."""
    return as_rows(result.summary() | extra)


def made_with(result: "Registration") -> str:
    """The options are on the command line already, and in the JSON."""
    return result.summary()["Made with"]


def as_rows(rows: dict[str, str]) -> str:
    return "\n".join(f"{label + ':':<16}{value}" for label, value in rows.items())


def as_json(result: "Registration", **extra: object) -> str:
    """The result for a program. JSON has no NaN or infinity, so those become null."""
    return json.dumps(json.loads(json.dumps(result.to_dict() | extra), parse_constant=lambda _: None))


def print_error(message: str) -> None:
    """One line, whatever characters a file's name holds."""
    print("usreg:", "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message), file=sys.stderr)


def print_withheld(path: Path) -> None:
    print_error(_not_written(path, "the result is not trusted (--force writes it)"))


@contextmanager
def needing_memory(path: Path) -> Iterator[None]:
    """If memory runs out in the block, say which output that has cost."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise InputError(_not_written(path, OUT_OF_MEMORY)) from None
        raise


def _not_written(path: Path, cause: str) -> str:
    return f"{path}: not written, since {cause}" + ("; the file there is from an earlier run" if path.exists() else "")


@contextmanager
def logged_to_stderr(name: str) -> Iterator[None]:
    """Show what the logger of that name has to say, with the time of day."""
    logger, handler = logging.getLogger(name), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def native_stderr_muted() -> Iterator[None]:
    """Keep Python's stderr, and drop what ITK's C++ readers print straight to the process's before they raise."""
    stream = sys.__stderr__
    if stream is None or sys.stderr is not stream:  # a host such as Slicer owns the streams
        yield
        return
    stream.flush()
    console = os.fdopen(os.dup(2), "w", 1, stream.encoding, "backslashreplace")
    with console, Path(os.devnull).open("w") as nowhere, redirect_stderr(console):
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(console.fileno(), 2)
