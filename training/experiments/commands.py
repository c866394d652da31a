"""The `experiment` and `cost` commands."""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import cast

from ..arguments import chosen_preset
from ..patients import folds
from ..presets import Preset
from ..runs import patients_for, train_on
from ..storage import write_bytes
from ..thesis.recipe import simulated_patients
from ..thesis.task import ThesisTask
from ..trainer import make_accelerator
from . import report
from .arms import EXPERIMENTS, Arm
from .cost import cost_table
from .scores import Score, score_patient


def experiment_command(args: argparse.Namespace) -> None:
    """Every arm has its own folder in `--out`, so experiments share what they have in common.

    Under torchrun all processes train each fold together, and the first scores it and writes the reports.
    """
    real = bool(args.data or args.cache)
    args.preset = args.preset or ("thesis" if real else "thesis-small")
    preset = chosen_preset(args)
    accelerator = make_accelerator(args.device, preset.settings.mixed_precision, args.out)
    scores_of = cache(lambda arm: _cross_validate(preset, arm, args))
    for name in args.names:
        experiment = EXPERIMENTS[name]
        groups = {label: scores_of(arm) for label, arm in experiment.arms.items()}
        if not accelerator.is_main_process:
            continue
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
    accelerator.wait_for_everyone()
    accelerator.end_training()


def cost_command(args: argparse.Namespace) -> None:
    print(cost_table(chosen_preset(args).settings, args.device, Path()))


def _cross_validate(preset: Preset, arm: Arm, args: argparse.Namespace) -> list[Score]:
    settings = arm.applied_to(preset.settings)
    accelerator = make_accelerator(args.device, settings.mixed_precision, args.out)
    if args.data or args.cache:
        with accelerator.main_process_first():
            patients = patients_for(replace(preset, settings=settings), args.data, args.cache or args.out / "cache")
    else:
        patients = simulated_patients(settings, settings.options["simulated_patients"], accelerator.device)
    scores = []
    for fold, (training, held_out) in enumerate(folds(patients, args.folds, settings.seed), 1):
        accelerator.print(f"{arm}, fold {fold} of {args.folds}")
        out = args.out / str(arm) / f"fold-{fold}"
        accelerator = make_accelerator(args.device, settings.mixed_precision, out)
        task = cast(ThesisTask, train_on(settings, training, held_out, accelerator, out))
        if accelerator.is_main_process:
            scores += [
                score for patient in held_out for score in score_patient(task, patient, fold, accelerator.device)
            ]
    return scores
