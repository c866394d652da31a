"""From settings and CTs to the task: simulated pairs along each patient's esophagus, split by patient."""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from tqdm import tqdm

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
from .fresh_task import FreshSliceTask
from .marks import public_marks
from .planes import scan_planes
from .task import Pairs, SliceTask

IMAGENET = "timm/resnet18.a1_in1k"
HELD_OUT = 0.1
REAL_CT_WORTH = 32
"""For fresh pairs, a real CT gives as many planes as this many procedural hearts."""


def preprocessing(settings: Settings) -> Preprocessing:
    options = settings.options
    if options["side"] % 32 or settings.batch < 2:
        raise InputError("the slice network needs a side that is a multiple of 32, and a batch of 2 or more")
    if options["stages"] > dahman.STAGES or options["passes"] > dahman.MOST_PASSES:
        raise InputError(f"the slice network has at most {dahman.STAGES} stages and {dahman.MOST_PASSES} passes")
    if options["passes"] > 1 and not options["fresh"]:
        raise InputError("--set passes: fixed pairs cannot be cut again, so several passes need --set fresh=true")
    count = options["pairs_a_patient"] * (REAL_CT_WORTH if options["fresh"] else 1)

    def run(path: Path) -> dict[str, Tensor]:
        curve = path.with_name(ESOPHAGUS)
        marks = (read_points(curve), None) if curve.exists() else public_marks(path.name.split(".")[0])
        if marks is None:
            raise InputError(f"{path}: there is no {curve.name} beside it")
        return _views(Chest.of(as_ct(path), *marks), f"{path.parent.name}/{path.name}", count, settings)

    return Preprocessing(f"slices-{'planes-' * options['fresh']}{options['side']}-{count}", run)


def make_task(settings: Settings, training: list[Patient], held_out: list[Patient], device: torch.device) -> Task:
    """Procedural hearts bring the patients up to their number, and the held-out ones up to a tenth."""
    network = _first_network(settings).to(device)
    sides = [[scan for patient in side for scan in patient.recordings] for side in (training, held_out)]
    total = settings.options["patients"]
    for number in tqdm(range(total - len(training) - len(held_out)), "simulating", disable=None, leave=False):
        wanted = len(held_out) + number < max(round(HELD_OUT * total), 1)
        sides[wanted].append(_procedural_views(number, settings))
    if not all(sides):
        raise InputError("the slice network needs a patient to train on and another to hold out")
    train, scored = ({key: torch.cat([scan[key] for scan in side]).to(device) for key in side[0]} for side in sides)
    if settings.options["fresh"]:
        return FreshSliceTask(network, train["planes"], scored["planes"], settings)
    return SliceTask(network, Pairs(**train), Pairs(**scored), settings)


def _procedural_views(number: int, settings: Settings) -> dict[str, Tensor]:
    left, right = np.random.default_rng(number).uniform((0.3, 0), 1.1)
    chest = Chest.procedural(Heart(number), left, right, spacing_mm=2.0)
    return _views(chest, f"simulated-{number}", settings.options["pairs_a_patient"], settings)


def _views(chest: Chest, name: str, count: int, settings: Settings) -> dict[str, Tensor]:
    """Planes to cut fresh pairs from, or the paper's fixed pairs."""
    rng, side = np.random.default_rng(int(digest(name), 16)), settings.options["side"]
    if settings.options["fresh"]:
        return {"planes": scan_planes(chest, rng, count, side)}
    images, targets, points = [], [], dahman.field(side)
    for _ in range(count):
        chest.scanned.look = Look.random(rng)
        pair = chest.slice_pair(rng, Scanner.random(rng), size=max(side, 128))
        probe = find_probe(pair.fixed)
        placed = on_slice(probe, pair.moving)
        us, ct = dahman.Plane.of(pair.fixed, probe.to_world, side), dahman.Plane.of(pair.moving, placed, side)
        images.append(dahman.normalised(us.at(points), ct.at(points)).half())
        targets.append(dahman.to_parameters(np.linalg.inv(pair.moving_to_fixed @ placed) @ probe.to_world).tolist())
    return Pairs(torch.stack(images), torch.tensor(targets))._asdict()


def _first_network(settings: Settings) -> dahman.SliceNetwork:
    side, stages, passes, source = (settings.options[name] for name in ("side", "stages", "passes", "imagenet"))
    if settings.start:
        network = dahman.read(Path(settings.start))
        if (network.side, network.stages) != (side, stages):
            raise InputError(f"{settings.start}: it needs --set side={network.side} --set stages={network.stages}")
        network.passes = passes
        return network
    network = dahman.SliceNetwork(side, stages, passes)
    if settings.options["fresh"]:
        network.get_parameter("head.4.weight").detach().zero_()
    try:
        if source == IMAGENET:
            from huggingface_hub import hf_hub_download

            source = hf_hub_download(IMAGENET, "model.safetensors")
        used = {name.split(".")[0] for name in network.us.state_dict()}
        tensors = {name: tensor for name, tensor in load_file(source).items() if name.split(".")[0] in used}
        network.us.load_state_dict(tensors)
        network.ct.load_state_dict(tensors)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{source}: cannot load ResNet18 from it; name a safetensors file with --set imagenet="
        ) from error
    return network
