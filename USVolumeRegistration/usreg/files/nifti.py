"""Two gaps in ITK's NIfTI reader: it refuses a rounded direction, and fills a truncated file with zeros."""

import gzip
import os
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from usreg.errors import InputError
from usreg.files.stored import DAMAGED

_PERMISSIVE = "ITK_NIFTI_SFORM_PERMISSIVE"
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # in the units that xyzt_units can name besides millimetres


@contextmanager
def opened(reader: sitk.ImageFileReader, name: str) -> Iterator[None]:
    """Read the header, and for the length of the block let ITK accept a direction that is skewed."""
    file_name = reader.GetFileName()
    ending = file_name[file_name.lower().rindex(".nii") :]
    if not (ending.islower() or ending.isupper()):
        raise InputError(f"{name}: ITK cannot read the mixed-case extension {ending}; rename it to {ending.lower()}")
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        if "orthonormal" not in str(error):
            raise
        with _permissive():
            reader.ReadImageInformation()
            yield
    else:
        yield


def read_whole(reader: sitk.ImageFileReader, name: str) -> sitk.Image:
    """The image, if the file holds all the voxels that its header announces."""
    with ThreadPoolExecutor(1) as pool:
        length = pool.submit(_length, Path(reader.GetFileName()))
        image = reader.Execute()
    header = reader.GetMetaData
    values = prod(int(header(f"dim[{axis + 1}]")) for axis in range(int(header("dim[0]"))))
    if length.result() < float(header("vox_offset")) + values * int(header("bitpix")) // 8:
        raise InputError(f"{name}: {DAMAGED}")
    return image


def skewed_affine(header: dict[str, str]) -> np.ndarray | None:
    """The file's own voxel_to_world (NIfTI is RAS), if ITK has squared it: ITK's squared direction is transposed."""
    if header.get("ITK_sform_corrected") != "YES":
        return None
    rows = np.array([header[f"srow_{axis}"].split() for axis in "xyz"], dtype=np.float64)
    return np.vstack([rows * _MILLIMETRES.get(int(header["xyzt_units"]) & 0x07, 1.0), [0, 0, 0, 1]])


def _length(path: Path) -> int:
    """Bytes once unpacked, or 0 if they do not unpack to their checksum."""
    if path.suffix.lower() != ".gz":
        return path.stat().st_size
    try:
        with gzip.open(path) as stream:
            return stream.seek(0, os.SEEK_END)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return 0


@contextmanager
def _permissive() -> Iterator[None]:
    """ITK takes this setting from the environment only. Left on, it would change how Slicer itself loads files."""
    before, warnings = os.environ.get(_PERMISSIVE), sitk.ProcessObject.GetGlobalWarningDisplay()
    os.environ[_PERMISSIVE] = "ON"
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(warnings)
        del os.environ[_PERMISSIVE]
        if before is not None:
            os.environ[_PERMISSIVE] = before
