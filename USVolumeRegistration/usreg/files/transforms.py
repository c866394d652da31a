"""ITK transform files, which Slicer reads and writes too."""

from os import PathLike

import numpy as np
import SimpleITK as sitk

from usreg.files.atomic import atomic_write
from usreg.itk_bridge import matrix_from_transform, transform_from_matrix


def read_transform(path: str | PathLike[str]) -> np.ndarray:
    return matrix_from_transform(sitk.ReadTransform(str(path)), str(path))


def write_transform(moving_to_fixed: np.ndarray, path: str | PathLike[str]) -> None:
    with atomic_write(path) as scratch:
        sitk.WriteTransform(transform_from_matrix(moving_to_fixed), str(scratch))
