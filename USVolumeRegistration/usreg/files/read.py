"""Read a volume or a sequence from any supported file."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from usreg.errors import OUT_OF_MEMORY, InputError
from usreg.files.formats import IMAGE_READERS, extension, named_for_itk
from usreg.files.itk_images import read_itk_image
from usreg.files.sequence import Sequence, ask_for_spacing
from usreg.files.stored import Stored
from usreg.volume import Volume


def read_volume(path: str | PathLike[str], spacing: ArrayLike | None = None, frame: int | None = None) -> Volume:
    """One volume. From a sequence, `frame` (counted from 0) must say which.

    `spacing` replaces the file's own: millimetres along (i, j, k), along (i, j) of a 2D image, or one number for all.
    """
    frames = read_sequence(path, spacing).calibrated().frames
    if frame is None and len(frames) > 1:
        what = "2D images" if len(frames[0].voxels) == 1 else "volumes"
        raise InputError(
            f"{path}: it is a sequence of {len(frames)} {what}, where one is needed; choose one, 0 to "
            f"{len(frames) - 1} (usreg locate --frame N, or usreg.read_volume(path, frame=n))"
        )
    check_frame(path, frame or 0, len(frames))
    volume = frames[frame or 0]
    return volume if len(frames) == 1 else replace(volume, voxels=volume.voxels.copy())  # lets the other frames go


def read_sequence(path: str | PathLike[str], spacing: ArrayLike | None = None) -> Sequence:
    """Every volume in a file, with its time. A file of one volume is a sequence of one. `spacing` as in read_volume."""
    return sequence_from(read_stored(Path(path), str(path)), str(path), spacing)


def sequence_from(stored: Stored, name: str, spacing: ArrayLike | None = None) -> Sequence:
    affine, flat = stored.voxel_to_world.copy(), stored.frames.shape[1] == 1
    if spacing is not None:
        affine[:3, :3] *= _checked_spacing(spacing, flat, name) / np.linalg.norm(affine[:3, :3], axis=0)
    elif stored.missing:
        raise ask_for_spacing(name, ("it is 2D (one slice), and " if flat else "") + stored.missing)
    names = [name] if len(stored.frames) == 1 else [f"{name}, frame {n}" for n in range(len(stored.frames))]
    frames = tuple(Volume(v, affine, n) for v, n in zip(stored.frames, names, strict=True))
    return Sequence(frames, stored.times, stored.index, stored.in_pixels and spacing is None)


def check_frame(path: str | PathLike[str], frame: int, count: int) -> None:
    if not 0 <= frame < count:
        raise InputError(f"{path}: it has no frame {frame}; its frames are 0 to {count - 1}")


def read_stored(path: Path, name: str) -> Stored:
    try:
        with named_for_itk(path):
            if not path.is_dir():
                path.open("rb").close()  # ITK reports a missing or unreadable file as a damaged one
                if ending := extension(path, IMAGE_READERS):
                    return read_itk_image(path, IMAGE_READERS[ending], name)
            from usreg.files.dicom.read import read_dicom  # pydicom takes 0.2 s to import

            return read_dicom(path, name)
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}") from None
    except MemoryError:
        raise InputError(f"{name}: cannot be read: {OUT_OF_MEMORY}") from None


def _checked_spacing(spacing: ArrayLike, flat: bool, name: str) -> np.ndarray:
    values = np.ravel(spacing)
    complete = np.append(values, 1) if flat and len(values) == 2 else values
    if values.dtype.kind not in "iuf" or len(complete) not in (1, 3) or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(
            f"{name}: the spacing must be one or {'two' if flat else 'three'} positive numbers of millimetres, "
            f"got {values.tolist()}"
        )
    return complete
