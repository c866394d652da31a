"""Replacing a file whole, or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from usreg.errors import InputError


@contextmanager
def atomic_write(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path to write to, and move the file to `path` if the block succeeds. Folders are made.

    The scratch name is in lower case, because ITK picks a format by lower-case extensions only.
    """
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix=".usreg-") as folder:
            scratch = Path(folder, path.name.lower())
            yield scratch
            scratch.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None
