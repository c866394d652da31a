"""Writing that never harms an earlier output or an input."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path

from usreg.errors import InputError
from usreg.files.atomic import atomic_write
from usreg.files.formats import check_name_for_itk


def write_with_itk(path: str | PathLike[str], write: Callable[[str], None], is_whole: Callable[[Path], bool]) -> None:
    """An atomic write that is read back first: on a full disk, several of ITK's writers stop short and say nothing."""
    check_name_for_itk(path)
    with atomic_write(path) as scratch:
        try:
            write(str(scratch))
            whole = is_whole(scratch)
        except (RuntimeError, InputError):
            whole = False
        if not whole:
            raise InputError(f"{path}: cannot be written; the disk may be full")


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, outputs that would replace an input, a folder or each other."""
    sources = {_identity(path) for path in inputs} - {None}
    seen = set()
    for path in outputs:
        if (identity := _identity(path)) and {identity, _identity(path.parent)} & sources:
            raise InputError(f"{path}: it is an input, and would be overwritten; choose another output")
        if path.is_dir():
            raise InputError(f"{path}: it is a folder, where the name of a file is expected")
        if path.resolve() in seen:
            raise InputError(f"{path}: two outputs have this name")
        seen.add(path.resolve())


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of a file: through links, and in any letter case where the file system ignores it."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
