"""From settings and CTs to the task: simulated pairs along each patient's esophagus, split by patient."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from usreg.ct.inputs import as_ct
from usreg.ct.points import read_points
from usreg.ct.slices import on_slice
from usreg.errors import InputError
from usreg.papers import dahman
from usreg.scan.probe import find_probe
from usreg.simulation import Heart, Scanner
from usreg.simulation.chest import Chest
from usreg.simulation.ct_anatomy import Look

from ..patients import ESOPHAGUS, Patient, Preprocessing, digest
from ..trainer import Settings, Task
from .marks import public_marks
from .task import Pairs, SliceTask

IMAGENET = "timm/resnet18.a1_in1k"
HELD_OUT = 0.1


def preprocessing(settings: Settings) -> Preprocessing:
    options = settings.options
    if options["side"] % 32 or settings.batch < 2:
        raise InputError("the slice network needs a side that is a multiple of 32, and a batch of 2 or more")

    def run(path: Path) -> dict[str, Any]:
        curve = path.with_name(ESOPHAGUS)
        marks = (read_points(curve), None) if curve.exists() else public_marks(path.name.split(".")[0])
        if marks is None:
            raise InputError(f"{path}: there is no {curve.name} beside it")
        return _pairs(Chest.of(as_ct(path), *marks), f"{path.parent.name}/{path.name}", settings)._asdict()

    return Preprocessing(f"slices-{options['side']}-{options['pairs_a_patient']}", run)


def make_task(settings: Settings, training: list[Patient], held_out: list[Patient], device: torch.device) -> Task:
    """Procedural hearts bring the patients up to their number, and the held-out ones up to a tenth."""
    sides = [[Pairs(**scan) for patient in side for scan in patient.recordings] for side in (training, held_out)]
    total = settings.options["patients"]
    for number in range(total - len(training) - len(held_out)):
        left, right = np.random.default_rng(number).uniform((0.3, 0), 1.1)
        chest = Chest.procedural(Heart(number), left, right, spacing_mm=2.0)
        wanted = len(held_out) + number < max(round(HELD_OUT * total), 1)
        sides[wanted].append(_pairs(chest, f"simulated-{number}", settings))
    if not all(sides):
        raise InputError("the slice network needs a patient to train on and another to hold out")
    train, scored = (Pairs(*(torch.cat(parts).to(device) for parts in zip(*side, strict=True))) for side in sides)
    return SliceTask(_first_network(settings).to(device), train, scored, settings)


def _pairs(chest: Chest, name: str, settings: Settings) -> Pairs:
    rng, side = np.random.default_rng(int(digest(name), 16)), settings.options["side"]
    images, targets = [], []
    for _ in range(settings.options["pairs_a_patient"]):
        chest.scanned.look = Look.random(rng)
        pair = chest.slice_pair(rng, Scanner.random(rng), size=max(side, 128))
        probe = find_probe(pair.fixed)
        placed = on_slice(probe, pair.moving)
        images.append(dahman.network_input(pair.fixed, probe.to_world, pair.moving, placed, side).half())
        targets.append(dahman.to_parameters(np.linalg.inv(pair.moving_to_fixed @ placed) @ probe.to_world).tolist())
    return Pairs(torch.stack(images), torch.tensor(targets))


def _first_network(settings: Settings) -> dahman.SliceNetwork:
    side, source = settings.options["side"], settings.options["imagenet"]
    if settings.start:
        network = dahman.read(Path(settings.start))
        if network.side != side:
            raise InputError(f"{settings.start}: its input is {network.side} pixels wide, not {side}")
        return network
    network = dahman.SliceNetwork(side)
    try:
        if source == IMAGENET:
            from huggingface_hub import hf_hub_download

            source = hf_hub_download(IMAGENET, "model.safetensors")
        tensors = {name: tensor for name, tensor in load_file(source).items() if not name.startswith("fc.")}
        network.us.load_state_dict(tensors)
        network.ct.load_state_dict(tensors)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{source}: cannot load ResNet18 from it; name a safetensors file with --set imagenet="
        ) from error
    return network
