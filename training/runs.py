"""The `prepare` and `train` commands."""

import argparse
import json
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from accelerate import Accelerator
from accelerate.utils import set_seed

from usreg.errors import InputError

from .arguments import chosen_preset
from .comparison.trials import METHODS
from .patients import Patient, digest, load_patients, split
from .presets import NETWORKS, Preset
from .run_folder import SPLIT, WEIGHTS
from .storage import write_bytes
from .trainer import Settings, Task, make_accelerator, train


def prepare_command(args: argparse.Namespace) -> None:
    if args.data is None or args.cache is None:
        raise InputError("prepare needs --data and --cache")
    patients = patients_for(chosen_preset(args), args.data, args.cache)
    print(f"{args.cache}: {sum(len(p.recordings) for p in patients)} recordings of {len(patients)} patients")


def train_command(args: argparse.Namespace) -> None:
    preset = chosen_preset(args)
    accelerator = make_accelerator(args.device, preset.settings.mixed_precision, args.out)
    patients = []
    if args.data or args.cache:
        with accelerator.main_process_first():
            patients = patients_for(preset, args.data, args.cache or args.out / "cache")
    elif preset.files:
        accelerator.print("The shipped weights also saw real recordings: without --data these will differ from them.")
    training, held_out = split(patients, preset.settings.held_out, preset.settings.seed)
    accelerator.print(
        f"Training the {preset.settings.network} network on {_source(training)}, validating on {_source(held_out)}, "
        f"with {accelerator.num_processes} x {accelerator.device.type}"
    )
    train_on(preset.settings, training, held_out, accelerator, args.out)
    accelerator.print(f"Weights: {args.out / WEIGHTS}")
    if held_out and args.data and preset.settings.network in METHODS:
        accelerator.print(f"To see whether they beat the shipped ones: usreg compare {args.out} --data {args.data}")
    accelerator.end_training()


def patients_for(preset: Preset, data: Path | None, cache: Path) -> list[Patient]:
    preprocessing = import_module(NETWORKS[preset.settings.network], __package__).preprocessing(preset.settings)
    return load_patients(data, cache, preprocessing, preset.files)


def train_on(
    settings: Settings, training: list[Patient], held_out: list[Patient], accelerator: Accelerator, out: Path
) -> tuple[Task, list[dict[str, float]]]:
    """Also returns the validations."""
    sides = {"training": training, "held_out": held_out}
    settings = replace(settings, data=digest([[patient.fingerprint for patient in side] for side in sides.values()]))
    set_seed(settings.seed)
    task = import_module(NETWORKS[settings.network], __package__).make_task(
        settings, training, held_out, accelerator.device
    )
    history = train(task, settings, accelerator, out)
    if accelerator.is_main_process:
        names = {side: sorted(patient.name for patient in patients) for side, patients in sides.items()}
        write_bytes(out / SPLIT, json.dumps(names, indent=1).encode())
    return task, history


def _source(patients: list[Patient]) -> str:
    return f"{len(patients)} patient{'s' * (len(patients) > 1)}" if patients else "the simulator"
