"""ITK transform files, which Slicer reads and writes too."""

from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from usreg.errors import InputError
from usreg.files.formats import TRANSFORMS, named_for_itk, require_extension
from usreg.files.itk_bridge import matrix_from_transform, transform_from_matrix
from usreg.files.outputs import write_with_itk


def read_transform(path: str | PathLike[str]) -> np.ndarray:
    """moving_to_fixed (4x4, RAS, mm) from a file that holds a linear transform."""
    ending = require_extension(path, TRANSFORMS)
    damaged = InputError(f"{path}: it is not an ITK transform file, or is damaged")
    try:
        contents = Path(path).read_bytes()
        if ending in (".tfm", ".txt") and b"FixedParameters" not in contents:  # cut short, ITK reads it as the identity
            raise damaged
        with TemporaryDirectory() as folder, named_for_itk(folder):
            copy = Path(folder, f"transform{ending}")  # ITK knows the extensions in lower case only
            copy.write_bytes(contents)
            transform = sitk.ReadTransform(str(copy))
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except RuntimeError:
        raise damaged from None
    return matrix_from_transform(transform, str(path))


def write_transform(moving_to_fixed: np.ndarray, path: str | PathLike[str]) -> None:
    """Write a 4x4 RAS matrix in ITK's convention."""
    require_extension(path, TRANSFORMS)
    write_with_itk(
        path,
        write=lambda name: sitk.WriteTransform(transform_from_matrix(moving_to_fixed), name),
        is_whole=lambda written: np.allclose(read_transform(written), moving_to_fixed, atol=1e-6),
    )
