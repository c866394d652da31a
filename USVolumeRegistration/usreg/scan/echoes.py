"""Ultrasound images that may be 2D, and may come from a scanner's screen."""

from dataclasses import replace

import numpy as np

from usreg.compute.limits import check_size
from usreg.errors import InputError
from usreg.scan.grey_levels import clean_ultrasound
from usreg.scan.inputs import MIN_SIDE, VolumeSource, as_ultrasound, as_volume
from usreg.volume import Volume

DEPTH_MM = (20.0, 500.0)
"""The least and the most that the longest side of an ultrasound image can measure."""


def as_echo(source: VolumeSource) -> Volume:
    """A 3D ultrasound volume, or a 2D image as `as_plane` gives it, with nothing but its sector."""
    return as_echoes([as_volume(source, "ultrasound")])[0]


def as_volume_or_plane(frame: Volume, role: str) -> Volume:
    """As a tracker takes it: a volume need not be of a size that could be found in a CT."""
    return as_echo(frame) if min(frame.voxels.shape) == 1 else as_ultrasound(frame, role)


def as_echoes(frames: list[Volume]) -> list[Volume]:
    first = frames[0]
    sides = np.array(first.voxels.shape[::-1])
    longest = (first.spacing * sides)[sides > 1].max(initial=0)
    if min(sides) == 1:
        from usreg.files.screen import cut_to_sector

        planes = [as_grey_plane(frame) for frame in frames]
        sectors = cut_to_sector(np.array([plane.voxels[0] for plane in planes])[..., None], first.name)
        echoes = [replace(plane, voxels=sector[None]) for plane, sector in zip(planes, sectors, strict=True)]
    else:
        echoes = [as_ultrasound(frame, "ultrasound") for frame in frames]
    if not DEPTH_MM[0] <= longest <= DEPTH_MM[1]:
        raise InputError(f"{first.name}: it measures {longest:.3g} mm; check that its spacing is in millimetres")
    return echoes


def as_grey_plane(volume: Volume) -> Volume:
    """`as_plane` on the engine's grey scale. Whatever a screen shows around the sector is still there."""
    plane = as_plane(volume)
    doubled = np.repeat(plane.voxels, 2, axis=0)  # so that it has faces, as the cleaning expects
    return replace(plane, voxels=clean_ultrasound(doubled, plane.name)[:1])


def as_plane(volume: Volume) -> Volume:
    """A 2D image with k as its thin axis, 1 mm long and at right angles to the others."""
    shape = volume.voxels.shape
    check_size(volume.name, shape[::-1])
    if min(shape) != 1 or sorted(shape)[1] < MIN_SIDE:
        size = " x ".join(map(str, shape[::-1]))
        raise InputError(f"{volume.name}: expected a 2D image, one voxel thick, got {size} voxels")
    thin = shape.index(1)
    j, i = (volume.voxel_to_world[:3, 2 - axis] for axis in range(3) if axis != thin)
    voxel_to_world = volume.voxel_to_world.copy()
    voxel_to_world[:3, :3] = np.c_[i, j, np.cross(i, j) / np.linalg.norm(np.cross(i, j))]
    return Volume(np.moveaxis(volume.voxels, thin, 0), voxel_to_world, volume.name)
