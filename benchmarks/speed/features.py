"""How each interface asks for each feature, in a folder of `inputs`. Imports are late, because they are timed."""

from collections.abc import Callable
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any, NamedTuple

import usreg

Job = Callable[[], object]


class Click(NamedTuple):
    button: str
    files: dict[str, str]
    """For each of the panel's selectors."""
    choices: dict[str, str]


class Feature(NamedTuple):
    python: Callable[[str], Job] | None
    """Given the device, it reads the inputs and returns the call."""
    command: str | None = None
    click: Click | None = None


def _call(name: str, *files: str, **options: str) -> Callable[[str], Job]:
    def prepare(device: str) -> Job:
        inputs = [usreg.read_sequence(file) if ".seq." in file else usreg.read_volume(file) for file in files]
        more: dict[str, Any] = {"same_phase": True} if name in ("locate", "register_slice") else {}
        more |= {"esophagus": _esophagus()} if name == "locate" else {}
        return partial(getattr(usreg, name), *inputs, device=device, **options, **more)

    return prepare


def _esophagus() -> Any:
    from usreg.ct.points import read_points

    return read_points(Path("esophagus.mrk.json"))


def _register(fixed: str = "fixed.nrrd", moving: str = "moving.nrrd", **options: str) -> Feature:
    return Feature(
        _call("register", fixed, moving, **options),
        f"register {fixed} {moving} -o OUT/probe.tfm"
        + "".join(f" --{name} {value}" for name, value in options.items()),
        Click("register", {"fixed": fixed, "moving": moving}, options | {"movingFrames": "all"}),
    )


def _locate(image: str) -> Feature:
    return Feature(
        _call("locate", image, "ct.nrrd"),
        f"locate {image} ct.nrrd --esophagus esophagus.mrk.json --same-phase -o OUT/ct.tfm",
        Click("fuse", {"fixed": image, "ct": "ct.nrrd", "esophagus": "esophagus.mrk.json"}, {"samePhase": "True"}),
    )


def _filter(name: str) -> Feature:
    return Feature(_call(name, "fixed.nrrd"), None, Click("preview", {"moving": "fixed.nrrd"}, {"filter": name}))


def _track(device: str) -> Job:
    beat, live = usreg.read_sequence("beat.seq.nrrd"), usreg.read_sequence("live.seq.nrrd").frames
    return lambda: min(map(usreg.Tracker(beat, device=device).update, live), key=lambda result: result.trusted)


def _update(device: str) -> Job:
    tracker, live = usreg.Tracker("beat.seq.nrrd", device=device), usreg.read_sequence("live.seq.nrrd").frames
    frames = cycle(live + live[-2:0:-1])
    return lambda: tracker.update(next(frames))


def _simulate(_device: str) -> Job:
    import numpy as np

    from usreg.simulation import Scanner
    from usreg.simulation.chest import Chest

    ct, rng = usreg.read_volume("ct.nrrd"), np.random.default_rng(0)

    def scan() -> object:
        chest = Chest.of(ct, _esophagus())
        return chest.view(chest.probe(rng, False), Scanner(), False, int(Path.cwd().name), 0)

    return scan


def _training_step(device: str) -> Job:
    from dataclasses import replace

    from training.descriptor.recipe import make_task
    from training.presets import PRESETS
    from training.trainer import make_accelerator, take_step

    settings, accelerator = PRESETS["fine-tune"].settings, make_accelerator(device, True, Path("OUT"))
    task = make_task(replace(settings, options=settings.options | {"scenes": 8}), [], [], accelerator.device)
    network, optimiser = accelerator.prepare(task.network, task.optimiser()[0])
    steps = count()
    return lambda: take_step(task, network, optimiser, accelerator, next(steps)).item()


FEATURES = {
    "register": _register(),
    "register, nlm": _register(filter="nlm"),
    "register, no filter": _register(filter="none"),
    "register, local": _register(method="local"),
    "register, thesis": _register(method="thesis"),
    "register, 8 frames to 8": _register("beat.seq.nrrd", "live.seq.nrrd"),
    "bilateral": _filter("bilateral"),
    "nlm": _filter("nlm"),
    "tracker update": Feature(_update),
    "track, 8 frames": Feature(
        _track,
        "track beat.seq.nrrd live.seq.nrrd -o OUT",
        Click("register", {"fixed": "beat.seq.nrrd", "moving": "live.seq.nrrd"}, {"movingFrames": "each"}),
    ),
    "batch, 24 pairs": Feature(None, "batch pairs.csv -o OUT"),
    "register_slice": Feature(
        _call("register_slice", "plane.nrrd", "slice.nrrd"), "locate plane.nrrd slice.nrrd --same-phase"
    ),
    "locate, 2D": _locate("2d.nrrd"),
    "locate, 3D": _locate("3d.nrrd"),
    "simulate": Feature(_simulate, "simulate ct.nrrd --esophagus esophagus.mrk.json --size {size} -o OUT"),
    "training step, 8 pairs": Feature(_training_step),
}
