"""File names: the types that their extensions stand for, in any letter case."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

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


def extension(path: str | PathLike[str], known: Iterable[str]) -> str:
    """The one of `known` that the file's name ends in, or ""."""
    return next((ending for ending in known if Path(path).name.lower().endswith(ending)), "")


def require_extension(path: str | PathLike[str], known: tuple[str, ...]) -> str:
    if ending := extension(path, known):
        return ending
    raise InputError(f"{path}: the name must end in {' or '.join(known)}")


def check_name_for_itk(path: str | PathLike[str]) -> None:
    """SimpleITK aborts the whole process on a path whose bytes are not UTF-8."""
    try:
        str(path).encode()
    except UnicodeEncodeError:
        raise InputError(f"{path}: the path is not valid UTF-8, which ITK needs; rename it") from None
