"""Replacing a file whole or not at all, and several files in one step."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from os import PathLike
from pathlib import Path

from usreg.errors import InputError
from usreg.files.locks import try_lock

_LOCK = ".lock"


class _Pending(ExitStack):
    """Files that are written, and wait in their scratch folders."""

    def __init__(self) -> None:
        super().__init__()
        self.scratches: dict[Path, Path] = {}


_together: ContextVar[_Pending | None] = ContextVar("together", default=None)


@contextmanager
def atomic_write(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path to write to, and move the file to `path` if the block succeeds. Folders are made.

    The scratch name is in lower case, because ITK picks a format by lower-case extensions only.
    """
    path = Path(path)
    with _as_input_error(path), ExitStack() as stack:
        scratch = stack.enter_context(_scratch_folder(path.parent)) / path.name.lower()
        yield scratch
        if pending := _together.get():
            pending.scratches[path] = scratch
            pending.enter_context(stack.pop_all())
        else:
            scratch.replace(path)


@contextmanager
def written_together() -> Iterator[None]:
    """Hold back the block's atomic writes until it has succeeded.

    The files that they replace all go first, so that not even a kill leaves old and new ones side by side.
    """
    with _Pending() as pending:
        token = _together.set(pending)
        try:
            yield
        finally:
            _together.reset(token)
        for path in pending.scratches:
            with _as_input_error(path):
                path.unlink(missing_ok=True)
        for path, scratch in pending.scratches.items():
            with _as_input_error(path):
                scratch.replace(path)


@contextmanager
def _as_input_error(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Not from `tempfile`: on Windows, a file from one of its folders stays private to its owner when it is moved."""
    parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(parent)
    folder = parent / f".usreg-{secrets.token_hex(4)}"
    folder.mkdir()
    try:
        with try_lock(folder / _LOCK):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    """What a killed run has left. A living one takes its lock before it writes anything."""
    for folder in parent.glob(".usreg-" + "?" * 8):
        with suppress(OSError):
            if any(file.name != _LOCK for file in folder.iterdir()):
                with try_lock(folder / _LOCK) as abandoned:
                    pass
                if abandoned:
                    shutil.rmtree(folder)
