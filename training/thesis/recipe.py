"""From settings and recordings to the task that trains the thesis's network."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from usreg.compute.backend import CPU
from usreg.errors import InputError
from usreg.options import FILTERS
from usreg.papers.thesis import weights
from usreg.papers.thesis.network import DENSE_LAYERS, AffineNetwork
from usreg.papers.thesis.patches import LEAST_VOXELS, place_patches
from usreg.papers.thesis.scans import PatchSize, filter_volume
from usreg.volume import Volume

from ..patients import Patient, Preprocessing, as_recording, digest, split
from ..trainer import Settings, Task
from .recordings import PHASES, Case, Example, frame_at, known_cases, recorded_cases, recordings_of
from .simulated import simulated_frames
from .task import ThesisTask

VOLUME_SIDES = (80, 256)
"""The least and the most voxels across a simulated volume."""
ANY_PHASE = "any"
VALIDATION_PATIENTS = 12
"""At most this many of the held-out patients are scored during training."""


def patch_size(settings: Settings) -> PatchSize:
    """Also refuses options that make no sense."""
    options = settings.options
    for name, allowed in (("filter", (*FILTERS, weights.ANY_FILTER)), ("phase", (*PHASES, ANY_PHASE))):
        if options[name] not in allowed:
            raise InputError(f"--set {name}: expected one of {', '.join(allowed)}, got {options[name]}")
    if not 2 * LEAST_VOXELS <= options["side"] <= 256 or settings.batch < 2:
        raise InputError(f"the thesis's network needs a side of {2 * LEAST_VOXELS} to 256, and a batch of 2 or more")
    if options["passes"] > weights.MOST_PASSES:
        raise InputError(f"--set passes: expected at most {weights.MOST_PASSES}, got {options['passes']}")
    return PatchSize(options["side"], options["fitted"], options["passes"])


def filter_for(settings: Settings, patient: str) -> str:
    """Weights for any filter meet each of them, in different patients."""
    name = settings.options["filter"]
    return FILTERS[int(digest(patient), 16) % len(FILTERS)] if name == weights.ANY_FILTER else name


def phase_for(settings: Settings, patient: str) -> str:
    name = settings.options["phase"]
    return list(PHASES)[int(digest((patient, "phase")), 16) % len(PHASES)] if name == ANY_PHASE else name


def preprocessing(settings: Settings) -> Preprocessing:
    size, phase = patch_size(settings), settings.options["phase"]

    def run(path: Path) -> dict[str, Any]:
        from usreg.files import read_sequence

        volume = as_recording(frame_at(read_sequence(path).frames, phase_for(settings, path.parent.name)))
        return _stored(volume, None, filter_for(settings, path.parent.name), size, CPU)

    return Preprocessing(f"thesis-{size.side}{'-fitted' * size.fitted}-{settings.options['filter']}-{phase}", run)


def simulated_patients(settings: Settings, count: int, device: torch.device) -> list[Patient]:
    """Each seed has its own."""
    size, patients, first = patch_size(settings), [], settings.seed * 10**6
    for number in range(first, first + count):
        name = f"simulated-{number}"
        frames = simulated_frames(number, phase_for(settings, name), int(np.clip(2 * size.side, *VOLUME_SIDES)), device)
        recordings = [_stored(*frame, filter_for(settings, name), size, device) for frame in frames]
        patients.append(Patient(name, recordings, name))
    return patients


def make_task(settings: Settings, training: list[Patient], held_out: list[Patient], device: torch.device) -> Task:
    size, options = patch_size(settings), settings.options
    if not training:
        simulated = simulated_patients(settings, options["simulated_patients"], device)
        training, held_out = split(simulated, settings.held_out, settings.seed)
    if not held_out:
        raise InputError("the thesis's network is validated on held-out patients: give two or more, and --held-out")
    if settings.start:
        start = weights.SHIPPED if settings.start == "shipped" else Path(settings.start)
        network, start_size = weights.read(start, options["filter"], options["checkpointing"])
        if start_size.side != size.side:
            raise InputError(f"{start}: its patches are {start_size.side} voxels wide, not {size.side}")
    else:
        network = AffineNetwork(size.side, options["checkpointing"])
        if options["eased_start"]:
            _ease(network)

    cases = []
    for patient in training:
        recordings = recordings_of(patient, device)
        itself = [Case(recordings[0], recordings[0], None)] * options["augment"]
        cases += [case for case in recorded_cases(recordings) or itself if _holds_patches(case, size)]
    rng, scored = np.random.default_rng(settings.seed), []
    for patient in held_out[:VALIDATION_PATIENTS]:
        known = known_cases(recordings_of(patient, device), filter_for(settings, patient.name), size, rng)
        scored += [case for case in known if _holds_patches(case, size)]
    if not cases or not scored:
        raise InputError(
            f"no pair of recordings is left to {'validate' if cases else 'train'} on. A patient needs two recordings, "
            "or --set augment=true; a sector under 90 mm needs --set fitted=true"
        )
    return ThesisTask(network.to(device), size, cases, scored, settings)


@torch.no_grad()
def _ease(network: AffineNetwork) -> None:
    """Start from a nearly linear encoder, and from a head that looks mostly at how the two patches differ.

    From He's weights alone the motion is drowned by the patches' content, and a short run learns almost nothing.
    """
    for name, parameter in network.encoder.named_parameters():
        if name.endswith(f"dense.layers.{DENSE_LAYERS}.weight"):
            parameter.zero_()
        elif name.endswith("down.1.bias"):
            parameter.fill_(2.0)
    first = network.get_parameter("head.0.weight")
    common, difference = first.chunk(2, 1)
    first.copy_(torch.cat([0.3 * common + difference, 0.3 * common - difference], 1))


def _stored(
    volume: Volume, to_heart: np.ndarray | None, filter: str, size: PatchSize, device: torch.device
) -> dict[str, Any]:
    return Example(volume, filter_volume(volume, filter, size, device), to_heart).stored()


def _holds_patches(case: Case, size: PatchSize) -> bool:
    try:
        place_patches(case.fixed.scan, case.moving.scan, size)
    except InputError:
        print(f"{case.fixed.volume.name}: a pair is left out, because its sectors share too little to hold patches")
        return False
    return True
