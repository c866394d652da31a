"""Sequence files of the PLUS toolkit: MetaImage or NRRD, with the fields of each frame in the header."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from usreg.files.stored import Stored

_FRAME_FIELD = re.compile(r"Seq_Frame(\d+)_(\w+)")


def is_sequence(keys: Mapping[str, str]) -> bool:
    return any(map(_FRAME_FIELD.fullmatch, keys)) or keys.get("Kinds", "").split()[-1:] in (["list"], ["time"])


def is_stacked(keys: Mapping[str, str], count: int) -> bool:
    """Whether what ITK has read as `count` volumes is 2D frames, stacked along the third axis."""
    listed = {found[1] for key in keys if (found := _FRAME_FIELD.fullmatch(key))}
    return count == 1 and (len(listed) > 1 or keys.get("Kinds", "").split()[2:] in (["list"], ["time"]))


def as_recorded(stored: Stored) -> Stored:
    """The frames and times of a PLUS file, each in its image's own coordinates. Any other file stays as it is."""
    if not is_sequence(stored.keys):
        return stored
    fields: dict[str, dict[int, str]] = {}
    for key, value in stored.keys.items():
        if found := _FRAME_FIELD.fullmatch(key):
            fields.setdefault(found[2], {})[int(found[1])] = value
    frames, affine = stored.frames, stored.voxel_to_world.copy()
    if is_stacked(stored.keys, len(frames)):
        frames = frames.swapaxes(0, 1)
    axes = 2 if frames.shape[1] == 1 else 3
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    unstated = bool(fields) and np.allclose(spacing[:axes], 1)
    calibrated = _calibrated_spacing(fields, axes) if unstated else None
    if calibrated is not None:
        affine[:3, :axes] *= calibrated
    if axes == 2:
        affine[:3, 2] /= spacing[2]
    stamps = fields.get("Timestamp") or fields.get("UnfilteredTimestamp") or {}
    times = _numbers(" ".join(stamps.get(n, "") for n in range(len(frames))), len(frames))
    in_pixels = unstated and calibrated is None
    return replace(
        stored, frames=frames, voxel_to_world=affine, times=times, missing="", index=None, in_pixels=in_pixels
    )


def _calibrated_spacing(fields: dict[str, dict[int, str]], axes: int) -> np.ndarray | None:
    """From a transform out of the frame "Image", whose unit is the pixel."""
    for name, matrices in fields.items():
        for frame, text in matrices.items() if re.fullmatch(r"ImageTo\w+Transform", name) else ():
            matrix = _numbers(text, 16)
            if matrix is not None and fields.get(f"{name}Status", {}).get(frame, "OK").strip() == "OK":
                return np.linalg.norm(matrix.reshape(4, 4)[:3, :axes], axis=0)
    return None


def _numbers(text: str, count: int) -> np.ndarray | None:
    try:
        numbers = np.array(text.split(), dtype=np.float64)
    except ValueError:
        return None
    return numbers if len(numbers) == count and np.isfinite(numbers).all() else None
