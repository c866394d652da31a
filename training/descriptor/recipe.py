"""From settings and recordings to the task that trains the default network."""

from pathlib import Path

import torch
from torch import Tensor

from usreg.align import weights
from usreg.align.network import DescriptorNetwork
from usreg.compute.backend import CPU, to_floats
from usreg.compute.grids import blur
from usreg.errors import InputError
from usreg.scan import working_grid
from usreg.scan.inputs import spread_evenly
from usreg.scan.sector import survey
from usreg.volume import Volume

from ..patients import Patient, Preprocessing, as_recording, digest
from ..trainer import Settings, Task
from .scenes import Source, make_scenes
from .task import DescriptorTask

SECTOR_VOXELS = 90_000
FRAMES = 6
"""Taken from a sequence, evenly spread."""
HELD_OUT_SCENES = 64
QUICK_SIZES = 16, 32, 3
"""A quarter of the large network's arithmetic."""


def preprocessing(settings: Settings) -> Preprocessing:
    ct_files = settings.options["ct_files"]

    def run(path: Path) -> list[tuple[Tensor, float, bool]]:
        from usreg.files import read_sequence

        frames = read_sequence(path).frames
        chosen = spread_evenly(len(frames), FRAMES)
        return [(_ct if path.name in ct_files else _ultrasound)(frames[n]) for n in chosen]

    return Preprocessing(f"descriptor-{digest((SECTOR_VOXELS, FRAMES, ct_files))[:8]}", run)


def make_task(settings: Settings, training: list[Patient], held_out: list[Patient], device: torch.device) -> Task:
    """Without held-out patients, validation is on simulated scenes."""
    network, large = _networks(settings)
    count = min(settings.options["scenes"], settings.steps * settings.batch)
    scenes = make_scenes(count, _sources(training), settings.options["simulated_share"], 2 * settings.seed, device)
    unseen = make_scenes(min(count, HELD_OUT_SCENES), _sources(held_out), 0.0, 2 * settings.seed + 1, device)
    return DescriptorTask(network, scenes, unseen, settings, large)


def _networks(settings: Settings) -> tuple[DescriptorNetwork, DescriptorNetwork | None]:
    """The one to train and, if that is a quick network, the large one that will carry it."""
    if not settings.start:
        if settings.options["quick"]:
            raise InputError("a quick network is added to trained weights; name them with --start")
        return DescriptorNetwork(batch_norm=True), None
    network = weights.read_descriptor(weights.SHIPPED if settings.start == "shipped" else Path(settings.start))
    network.quick = None  # it would hide what the large network learns
    return (DescriptorNetwork(*QUICK_SIZES, batch_norm=True), network) if settings.options["quick"] else (network, None)


def _sources(patients: list[Patient]) -> list[Source]:
    return [Source(*frame) for patient in patients for recording in patient.recordings for frame in recording]


def _ultrasound(frame: Volume) -> tuple[Tensor, float, bool]:
    volume = as_recording(frame)
    found = survey(volume)
    layout = working_grid.plan([volume], [found], SECTOR_VOXELS)
    grey, coverage = working_grid.Scan(volume, found).grid(layout, CPU)
    return (grey / coverage).where(coverage > 0.5, torch.nan).half(), layout.spacing_mm, False


def _ct(volume: Volume) -> tuple[Tensor, float, bool]:
    return blur(to_floats(volume.voxels), 0.7).half(), float(volume.spacing.mean()), True
