"""File names: the types that their extensions stand for, in any letter case."""

import locale
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from threading import RLock

from usreg.errors import InputError

IMAGE_READERS = {
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
VOLUME_OUTPUTS = (
    ".nrrd",
    ".nii",
    ".nii.gz",
    ".mha",
)  # a header with a separate data file cannot be replaced atomically
TRANSFORMS = (".tfm", ".txt", ".h5", ".mat")
PICTURES = (".png", ".jpg", ".jpeg")

_WINDOWS = sys.platform == "win32"
_LOCALE = RLock()


def extension(path: str | PathLike[str], known: Iterable[str]) -> str:
    """The one of `known` that the file's name ends in, or ""."""
    return next((ending for ending in known if Path(path).name.lower().endswith(ending)), "")


def require_extension(path: str | PathLike[str], known: tuple[str, ...]) -> str:
    if ending := extension(path, known):
        return ending
    raise InputError(f"{path}: the name must end in {' or '.join(known)}")


def split_segment(path: str | PathLike[str]) -> tuple[Path, str]:
    """FILE and NAME of "FILE#NAME", which names one segment of a segmentation. NAME is "" for any other path."""
    file, mark, segment = str(path).rpartition("#")
    return (
        (Path(file), segment)
        if mark and extension(file, IMAGE_READERS) and not Path(path).exists()
        else (Path(path), "")
    )


@contextmanager
def named_for_itk(path: str | PathLike[str]) -> Iterator[None]:
    """Inside the block, ITK can open `path` and temporary files, whatever letters their names hold.

    SimpleITK aborts the whole process on a path whose bytes are not UTF-8, and on Windows it needs a UTF-8 locale.
    """
    try:
        str(path).encode()
    except UnicodeEncodeError:
        raise InputError(f"{path}: the path is not valid UTF-8, which ITK needs; rename it") from None
    if not _WINDOWS:
        yield
        return
    with _LOCALE:
        before = locale.setlocale(locale.LC_CTYPE)
        locale.setlocale(locale.LC_CTYPE, ".UTF-8")
        try:
            yield
        finally:
            locale.setlocale(locale.LC_CTYPE, before)
