"""One frame of each recording, and the pairs of them that are trained on and scored."""

from inspect import unwrap
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from usreg.compute import rigid
from usreg.compute.backend import CPU, to_array, to_floats, to_tensor
from usreg.compute.grids import lattice, sample
from usreg.papers.thesis.scans import Filtered, PatchSize, filter_volume
from usreg.scan.sector import fill_sector, survey
from usreg.simulation.poses import direction, motion
from usreg.volume import Volume

from ..patients import Patient

PHASES = {"end-diastole": 0.0, "end-systole": 0.38}
"""With their place in a simulated beat."""


class Example(NamedTuple):
    volume: Volume
    scan: Filtered
    to_heart: np.ndarray | None
    """Known only in simulation."""

    def stored(self) -> dict[str, Any]:
        """As tensors and plain values, for the cache."""
        return {
            "voxels": to_tensor(self.volume.voxels).clone(),
            "voxel_to_world": self.volume.voxel_to_world.tolist(),
            "scan": (self.scan.image.cpu(), self.scan.grid_to_world.tolist(), self.scan.patch_mm),
            "to_heart": None if self.to_heart is None else self.to_heart.tolist(),
        }

    @classmethod
    def restored(cls, stored: dict[str, Any], name: str, device: torch.device) -> "Example":
        image, grid_to_world, patch_mm = stored["scan"]
        return cls(
            Volume(to_array(stored["voxels"]), stored["voxel_to_world"], name),
            Filtered(image.to(device), np.array(grid_to_world), patch_mm),
            None if stored["to_heart"] is None else np.array(stored["to_heart"]),
        )


class Case(NamedTuple):
    fixed: Example
    moving: Example
    moving_to_fixed: np.ndarray | None
    """None where the true motion is unknown."""


def frame_at(frames: tuple[Volume, ...], phase: str) -> Volume:
    """A recording is taken to start at end-diastole, as one gated by the ECG does. End-systole is least like that."""
    if phase == "end-diastole" or len(frames) == 1:
        return frames[0]
    likeness = np.corrcoef([frame.voxels[::2, ::2, ::2].ravel() for frame in frames])[0]
    return frames[int(np.nan_to_num(likeness, nan=1).argmin())]


def recordings_of(patient: Patient, device: torch.device) -> list[Example]:
    return [Example.restored(stored, patient.name, device) for stored in patient.recordings]


def recorded_cases(recordings: list[Example]) -> list[Case]:
    """Each of one patient's recordings with the next."""
    return [
        Case(a, b, None if a.to_heart is None or b.to_heart is None else np.linalg.inv(a.to_heart) @ b.to_heart)
        for a, b in pairwise(recordings)
    ]


def known_cases(recordings: list[Example], filter: str, size: PatchSize, rng: np.random.Generator) -> list[Case]:
    """One patient's pairs whose motion is known: the simulator's, or else the first volume and a moved copy."""
    if known := [case for case in recorded_cases(recordings) if case.moving_to_fixed is not None]:
        return known
    *volumes, truth = moved_copy(recordings[0].volume, rng)
    device = recordings[0].scan.image.device
    fixed, moving = (Example(volume, filter_volume(volume, filter, size, device), None) for volume in volumes)
    return [Case(fixed, moving, truth)]


def moved_copy(volume: Volume, rng: np.random.Generator) -> tuple[Volume, Volume, np.ndarray]:
    """Fixed, moving and moving_to_fixed, after 2 to 10 degrees and 2 to 8% of the sector's size.

    The two share one sector, as they do when a probe moves, so its outline gives nothing away.
    """
    found = survey(volume)
    centre = (volume.voxel_to_world @ [*found.centre[::-1], 1])[:3]
    shift = direction(rng) * rng.uniform(0.02, 0.08) * found.cubic_mm ** (1 / 3)
    truth = motion(direction(rng) * rng.uniform(2, 10), shift, centre)
    moved, moved_inside = on_grid_of(volume, volume.moved(np.linalg.inv(truth)))
    voxels, inside = on_grid_of(volume, volume)

    def within_both(grey: torch.Tensor) -> Volume:
        grey = grey.round() if volume.voxels.dtype == np.uint8 else grey
        return Volume(to_array(grey * inside * moved_inside).astype(volume.voxels.dtype), volume.voxel_to_world)

    return within_both(voxels), within_both(moved), truth


def on_grid_of(grid: Volume, volume: Volume) -> tuple[torch.Tensor, torch.Tensor]:
    """The grey levels of `volume` at the voxels of `grid`, and whether each lies wholly inside its sector."""
    grey = to_floats(volume.voxels)
    channels = torch.stack([grey, fill_sector(grey > 0).float()])
    points = unwrap(lattice)(grid.voxels.shape, 1, CPU).view(1, -1, 3)  # too large to keep for each shape
    to_volume = np.linalg.inv(_centred_to_world(volume)) @ _centred_to_world(grid)
    grey, inside = sample(channels[None], rigid.apply(to_floats(to_volume), points)).view(2, *grid.voxels.shape)
    return grey, inside > 0.99


def _centred_to_world(volume: Volume) -> np.ndarray:
    return volume.voxel_to_world @ motion(np.zeros(3), (np.array(volume.voxels.shape[::-1]) - 1) / 2)
