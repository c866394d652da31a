"""Read a volume or a sequence from any supported file."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from usreg.errors import InputError
from usreg.files.formats import IMAGE_READERS, check_name_for_itk, extension
from usreg.files.itk_images import read_itk_image
from usreg.files.sequence import Sequence
from usreg.files.stored import Stored
from usreg.volume import Volume

_GE_EXTENSIONS = (".vol", ".mvl", ".4dv")


def read_volume(path: str | PathLike[str], spacing: ArrayLike | None = None, frame: int | None = None) -> Volume:
    """One volume. From a sequence, `frame` (counted from 0) must say which.

    `spacing` replaces the file's own: millimetres along (i, j, k), or one number for all three.
    """
    frames = read_sequence(path, spacing).frames
    if frame is None and len(frames) > 1:
        raise InputError(
            f"{path}: it is a sequence of {len(frames)} volumes, where one is needed; choose one, 0 to "
            f"{len(frames) - 1} (usreg locate --frame N, or usreg.read_volume(path, frame=n))"
        )
    check_frame(path, frame or 0, len(frames))
    volume = frames[frame or 0]
    return volume if len(frames) == 1 else replace(volume, voxels=volume.voxels.copy())  # lets the other frames go


def read_sequence(path: str | PathLike[str], spacing: ArrayLike | None = None) -> Sequence:
    """Every volume in a file, with its time. A file of one volume is a sequence of one. `spacing` as in read_volume."""
    name = str(path)
    stored = _read(Path(path), name)
    affine = stored.voxel_to_world.copy()
    if spacing is not None:
        affine[:3, :3] *= _checked_spacing(spacing, name) / np.linalg.norm(affine[:3, :3], axis=0)
    elif stored.missing:
        one_slice = "it is one slice, and " if stored.frames.shape[1] == 1 else ""
        raise InputError(
            f"{name}: {one_slice}{stored.missing}; give the spacing in mm "
            "with --spacing (in Python, usreg.read_volume(path, spacing=(i, j, k)))"
        )
    names = [name] if len(stored.frames) == 1 else [f"{name}, frame {n}" for n in range(len(stored.frames))]
    frames = tuple(Volume(v, affine, n) for v, n in zip(stored.frames, names, strict=True))
    return Sequence(frames, stored.times, stored.index)


def check_frame(path: str | PathLike[str], frame: int, count: int) -> None:
    if not 0 <= frame < count:
        raise InputError(f"{path}: it has no frame {frame}; its frames are 0 to {count - 1}")


def _read(path: Path, name: str) -> Stored:
    check_name_for_itk(path)
    try:
        if not path.is_dir():
            path.open("rb").close()  # ITK reports a missing or unreadable file as a damaged one
            if ending := extension(path, IMAGE_READERS):
                return read_itk_image(path, IMAGE_READERS[ending], name)
        from usreg.files.dicom import read_dicom  # pydicom takes 0.2 s to import
        from usreg.files.dicom_vendors import proprietary_error

        if extension(path, _GE_EXTENSIONS):
            raise proprietary_error(name, "GE")
        return read_dicom(path, name)
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}") from None
    except MemoryError:
        raise InputError(f"{name}: there is not enough memory to read it") from None


def _checked_spacing(spacing: ArrayLike, name: str) -> np.ndarray:
    values = np.ravel(spacing)
    if values.dtype.kind not in "iuf" or len(values) not in (1, 3) or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(
            f"{name}: the spacing must be one or three positive numbers of millimetres, got {values.tolist()}"
        )
    return values
