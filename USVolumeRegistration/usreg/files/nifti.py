"""Two gaps in ITK's NIfTI reader: it refuses a rounded direction, and fills a truncated file with zeros."""

import gzip
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from usreg.errors import InputError
from usreg.files.stored import DAMAGED

_UNPACKING_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)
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
    image, header, path = reader.Execute(), reader.GetMetaData, Path(reader.GetFileName())
    start = int(float(header("vox_offset")))
    values = prod(int(header(f"dim[{axis + 1}]")) for axis in range(int(header("dim[0]"))))
    if not _has_checksum_of(image, path, start) and _length(path) < start + values * int(header("bitpix")) // 8:
        raise InputError(f"{name}: {DAMAGED}")
    return image


def skewed_affine(header: dict[str, str]) -> np.ndarray | None:
    """The file's own voxel_to_world (NIfTI is RAS), if ITK has squared it: ITK's squared direction is transposed."""
    if header.get("ITK_sform_corrected") != "YES":
        return None
    rows = np.array([header[f"srow_{axis}"].split() for axis in "xyz"], dtype=np.float64)
    return np.vstack([rows * _MILLIMETRES.get(int(header["xyzt_units"]) & 0x07, 1.0), [0, 0, 0, 1]])


def _has_checksum_of(image: sitk.Image, path: Path, start: int) -> bool:
    """Whether a .gz file ends in the checksum and length of its header and these voxels.

    That saves unpacking it again, unless ITK has scaled or reordered the voxels.
    """
    if path.suffix.lower() != ".gz":
        return False
    voxels = sitk.GetArrayViewFromImage(image)
    with path.open("rb") as packed, gzip.open(packed) as unpacked, suppress(*_UNPACKING_ERRORS):
        checksum = zlib.crc32(voxels.data, zlib.crc32(unpacked.read(start)))
        packed.seek(-8, os.SEEK_END)
        return packed.read() == struct.pack("<II", checksum, (start + voxels.nbytes) % 2**32)
    return False


def _length(path: Path) -> int:
    """Bytes once unpacked, or 0 if they do not unpack to their checksum."""
    if path.suffix.lower() != ".gz":
        return path.stat().st_size
    try:
        with gzip.open(path) as stream:
            return stream.seek(0, os.SEEK_END)
    except _UNPACKING_ERRORS:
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
