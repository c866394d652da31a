"""The `experiment` and `cost` commands."""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import cast

from training.arguments import chosen_preset
from training.experiments import report
from training.experiments.arms import EXPERIMENTS, Arm
from training.experiments.cost import cost_table
from training.experiments.scores import Score, score_patient
from training.patients import folds
from training.presets import Preset
from training.runs import patients_for, train_on
from training.storage import write_bytes
from training.thesis.recipe import simulated_patients
from training.thesis.task import ThesisTask
from training.trainer import make_accelerator
from usreg.errors import InputError


def experiment_command(args: argparse.Namespace) -> None:
    """Every arm has its own folder in `--out`, so experiments share what they have in common."""
    real = bool(args.data or args.cache)
    args.preset = args.preset or ("thesis" if real else "thesis-small")
    preset = chosen_preset(args)
    scores_of = cache(lambda arm: _cross_validate(preset, arm, args))
    for name in args.names:
        experiment = EXPERIMENTS[name]
        groups = {label: scores_of(arm) for label, arm in experiment.arms.items()}
        notes = [report.difference(groups)] if len(groups) == 2 else []
        raw = report.as_csv(groups)
        if name == "cross-validation":
            (scores,) = groups.values()
            groups = {f"fold {n}": [s for s in scores if s.fold == n] for n in range(1, args.folds + 1)} | groups
        if name == "precision":
            notes.append(cost_table(preset.settings, args.device, args.out).rstrip())
        title = (
            f"{name}: {'recorded' if real else 'simulated'} patients, {args.folds} folds, "
            f"{preset.settings.options['side']}³ patches, {preset.settings.steps} steps "
            f"from {preset.settings.start or 'random'} weights"
        )
        parts = [f"# {title}", report.table(groups).rstrip(), *notes, f"The thesis: {experiment.thesis_found}\n"]
        write_bytes(args.out / f"{name}.md", "\n\n".join(parts).encode())
        write_bytes(args.out / f"{name}.csv", raw.encode())
        write_bytes(args.out / f"{name}.png", report.plot(groups, title))
        print("\n\n".join(parts))


def cost_command(args: argparse.Namespace) -> None:
    print(cost_table(chosen_preset(args).settings, args.device, Path()))


def _cross_validate(preset: Preset, arm: Arm, args: argparse.Namespace) -> list[Score]:
    settings = arm.applied_to(preset.settings)
    accelerator = make_accelerator(args.device, settings.mixed_precision, args.out)
    if accelerator.num_processes > 1:
        raise InputError("an experiment runs in one process, without torchrun")
    if args.data or args.cache:
        patients = patients_for(replace(preset, settings=settings), args.data, args.cache or args.out / "cache")
    else:
        patients = simulated_patients(settings, settings.options["simulated_patients"], accelerator.device)
    scores = []
    for fold, (training, held_out) in enumerate(folds(patients, args.folds, settings.seed), 1):
        print(f"{arm}, fold {fold} of {args.folds}")
        out = args.out / str(arm) / f"fold-{fold}"
        accelerator = make_accelerator(args.device, settings.mixed_precision, out)
        task = cast(ThesisTask, train_on(settings, training, held_out, accelerator, out))
        scores += [score for patient in held_out for score in score_patient(task, patient, fold, accelerator.device)]
    return scores
