"""Writing that never harms an earlier output or an input."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path

from usreg.errors import OUT_OF_MEMORY, InputError, is_out_of_memory
from usreg.files.atomic import atomic_write
from usreg.files.formats import named_for_itk, split_segment


def write_with_itk(path: str | PathLike[str], write: Callable[[str], None], is_whole: Callable[[Path], bool]) -> None:
    """An atomic write that is read back first: on a full disk, several of ITK's writers stop short and say nothing."""
    with named_for_itk(path), atomic_write(path) as scratch:
        try:
            write(str(scratch))
            whole = is_whole(scratch)
        except (RuntimeError, InputError) as error:
            if is_out_of_memory(error) or OUT_OF_MEMORY in str(error):
                raise MemoryError from None
            whole = False
        if not whole:
            raise InputError(f"{path}: cannot be written; the disk may be full")


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, outputs that would replace an input, a folder or each other."""
    sources = {_identity(split_segment(path)[0]) for path in inputs} - {None}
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
