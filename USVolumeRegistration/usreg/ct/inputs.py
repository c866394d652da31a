"""Whatever a caller passes, as the frames of an ultrasound image and of a CT."""

import numpy as np

from usreg.compute.limits import check_size
from usreg.errors import InputError
from usreg.scan.echoes import as_echoes, as_plane
from usreg.scan.inputs import (
    MIN_SIDE,
    SequenceSource,
    VolumeSource,
    as_frames,
    as_sequence,
    as_volume,
    check_one_grid,
    spread_evenly,
)
from usreg.volume import Volume

LOOP_FRAMES = 16
BIPLANE_DEG = 5.0
"""Planes that cross at a larger angle are two views, and not two frames of one."""


def as_echo_frames(source: SequenceSource) -> dict[int, Volume]:
    """One image, or frames spread evenly over a loop, by their numbers."""
    frames = as_frames(source, "ultrasound")
    check_one_grid(frames)
    numbers = spread_evenly(len(frames), LOOP_FRAMES)
    return dict(zip(numbers, as_echoes([frames[number] for number in numbers]), strict=True))


def as_echo_planes(source: SequenceSource) -> list[dict[int, Volume]]:
    """As `as_echo_frames`, in a list. A biplane pair, or a loop of pairs, or a pair of loops, gives two."""
    if not isinstance(source, list | tuple):
        return [as_echo_frames(source)]
    parts = [as_frames(part, "ultrasound" + f", frame {n}" * (len(source) > 1)) for n, part in enumerate(source)]
    frames = as_frames([frame for part in parts for frame in part], "ultrasound")
    if all(min(frame.voxels.shape) == 1 for frame in frames):
        normals = np.array([as_plane(frame).voxel_to_world[:3, 2] for frame in frames])
        crossing = abs(normals @ normals[0]) < np.cos(np.radians(BIPLANE_DEG))
        if 2 * crossing.sum() == len(frames):
            return [as_echo_frames([frames[n] for n in np.flatnonzero(own)]) for own in (~crossing, crossing)]
    return [as_echo_frames(frames)]


def as_ct(source: VolumeSource) -> Volume:
    """An image in Hounsfield units."""
    ct = as_volume(source, "ct")
    check_size(ct.name, ct.voxels.shape[::-1])
    some = ct.voxels[tuple(slice(None, None, max(n // 40, 1)) for n in ct.voxels.shape)]
    if ((some > -900) & (some < -30)).mean() < 0.01 and (np.abs(some - 1024.0) < 150).mean() > 0.1:
        raise InputError(
            f"{ct.name}: its values are about 1024 above Hounsfield units, as a scanner stores them; "
            "subtract that offset, or give the CT's DICOM folder"
        )
    if not ((some < -20).any() and (np.abs(some - 140.0) < 130).any()):
        raise InputError(f"{ct.name}: expected a CT in Hounsfield units, with fat or air below 0 and soft tissue above")
    return ct


def as_ct_frames(source: SequenceSource, phase: float | None) -> list[Volume]:
    """The 3D frames of one heartbeat; with a `phase`, just the nearest one.

    Unless their file states their phases in percent, they are taken to be evenly spaced from the R wave.
    """
    source = as_sequence(source, "ct")
    frames = as_frames(source, "ct")
    if phase is not None:
        frames = [frames[phase_gaps(source, phase).argmin()]]
    volumes = [as_ct(frame) for frame in frames]
    for volume in volumes:
        if min(volume.voxels.shape) < MIN_SIDE:
            raise InputError(f"{volume.name}: expected a 3D CT; for one slice, use usreg.register_slice")
    return volumes


def phase_gaps(source: SequenceSource, phase: float) -> np.ndarray:
    """How far each frame of a gated CT is from `phase`, in heartbeats."""
    if not 0 <= phase <= 1:
        raise InputError(f"phase: expected a share of the heartbeat from 0 to 1, got {phase}")
    count, index = len(as_frames(source, "ct")), getattr(source, "stated_index", None)
    percent = index.numbers() if index and index.unit == "%" else None
    phases = np.arange(count) / count if percent is None else percent / 100
    return np.abs((phases - phase + 0.5) % 1 - 0.5)
