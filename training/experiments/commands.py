"""The `experiment` and `cost` commands."""

import argparse
from dataclasses import replace
from functools import cache
from itertools import product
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
    outcome_of = cache(lambda arm: _cross_validate(preset, arm, args))
    for name in args.names:
        experiment = EXPERIMENTS[name]
        outcomes = {label: outcome_of(arm) for label, arm in experiment.arms.items()}
        if not accelerator.is_main_process:
            continue
        groups = {label: scores for label, (scores, _) in outcomes.items()}
        curves = {label: histories for label, (_, histories) in outcomes.items()}
        notes = [report.difference(groups)] if len(groups) == 2 else []
        notes.append(report.progress(curves))
        raw = report.as_csv(groups)
        if name == "cross-validation":
            (scores,) = groups.values()
            groups = {f"fold {n}": [s for s in scores if s.fold == n] for n in range(1, args.folds + 1)} | groups
        if name == "precision":
            if accelerator.mixed_precision == "no":
                notes.append("This processor has no bfloat16, so both arms were trained in full precision.")
            notes.append(cost_table(preset.settings, args.device, args.out).rstrip())
        title = (
            f"{name}: {'recorded' if real else 'simulated'} patients, {args.folds} folds, "
            f"{args.seeds} seed{'s' * (args.seeds > 1)}, "
            f"{preset.settings.options['side']}³ patches, {preset.settings.steps} steps "
            f"from {preset.settings.start or 'random'} weights"
        )
        parts = [f"# {title}", report.table(groups).rstrip(), *notes, f"The thesis: {experiment.thesis_found}\n"]
        write_bytes(args.out / f"{name}.md", "\n\n".join(parts).encode())
        write_bytes(args.out / f"{name}.csv", raw.encode())
        write_bytes(args.out / f"{name}.png", report.plot(groups, curves, title))
        print("\n\n".join(parts))
    accelerator.wait_for_everyone()
    accelerator.end_training()


def cost_command(args: argparse.Namespace) -> None:
    print(cost_table(chosen_preset(args).settings, args.device, Path()))


def _cross_validate(preset: Preset, arm: Arm, args: argparse.Namespace) -> tuple[list[Score], list[report.History]]:
    """Every seed has the same patients and folds, so that seeds differ only by the luck of training."""
    settings = arm.applied_to(preset.settings)
    accelerator = make_accelerator(args.device, settings.mixed_precision, args.out)
    if args.data or args.cache:
        with accelerator.main_process_first():
            patients = patients_for(replace(preset, settings=settings), args.data, args.cache or args.out / "cache")
    else:
        patients = simulated_patients(settings, settings.options["simulated_patients"], accelerator.device)
    scores, histories = [], []
    splits = list(enumerate(folds(patients, args.folds, settings.seed), 1))
    for repeat, (fold, (training, held_out)) in product(range(args.seeds), splits):
        seeded = replace(settings, seed=settings.seed + repeat)
        accelerator.print(f"{arm}, seed {seeded.seed}, fold {fold} of {args.folds}")
        out = args.out / str(arm) / (f"fold-{fold}" + f"-seed-{seeded.seed}" * (repeat > 0))
        accelerator = make_accelerator(args.device, settings.mixed_precision, out)
        task, history = train_on(seeded, training, held_out, accelerator, out)
        histories.append(history)
        for patient in held_out if accelerator.is_main_process else ():
            scores += score_patient(cast(ThesisTask, task), patient, fold, accelerator.device)
    return scores, histories
