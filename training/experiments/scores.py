"""How well the trained network, the default method and doing nothing align a held-out patient."""

import math
from typing import NamedTuple

import numpy as np
import torch

from usreg import register
from usreg.errors import InputError
from usreg.papers.thesis.alignment import align
from usreg.simulation import mean_error_mm

from ..patients import Patient
from ..thesis.loss import ncc
from ..thesis.recordings import Case, known_cases, on_grid_of, recorded_cases, recordings_of
from ..thesis.task import ThesisTask

METHODS = ("nothing", "thesis", "default")


class Score(NamedTuple):
    """One method's means over one patient's pairs."""

    fold: int
    patient: str
    method: str
    ncc: float
    """Of the raw voxels where both sectors overlap, on the recorded pairs if the patient has any."""
    error_mm: float
    """On the pairs whose motion is known."""
    seed: int


@torch.no_grad()
def score_patient(task: ThesisTask, patient: Patient, fold: int, device: torch.device) -> list[Score]:
    filter, recordings = task.settings.options["filter"], recordings_of(patient, device)
    recorded = [case for case in recorded_cases(recordings) if case.moving_to_fixed is None]
    known = known_cases(recordings, filter, task.size, np.random.default_rng(list(patient.name.encode())))
    figures = np.array([_figures(task, case, filter, device) for case in recorded + known])
    correlations, errors = figures[: len(recorded) or None, :, 0].mean(0), figures[len(recorded) :, :, 1].mean(0)
    rows = zip(METHODS, correlations.tolist(), errors.tolist(), strict=True)
    return [Score(fold, patient.name, *row, task.settings.seed) for row in rows]


def _figures(task: ThesisTask, case: Case, filter: str, device: torch.device) -> list[tuple[float, float]]:
    """NCC and error by method. The default method's answer counts whatever its verdict."""
    fixed, moving, truth = case
    try:
        thesis = align(task.network.eval(), fixed.scan, moving.scan, task.size)
    except InputError:  # with no patch to look at, the method leaves the volume where it is
        thesis = np.eye(4)
    default = register(fixed.volume, moving.volume, filter=filter, device=device.type).moving_to_fixed
    grey, inside = on_grid_of(fixed.volume, fixed.volume)
    figures = []
    for found in (np.eye(4), thesis, default):
        moved, moved_inside = on_grid_of(fixed.volume, moving.volume.moved(found))
        correlation = ncc(grey[None], moved[None], (inside & moved_inside)[None]).item()
        figures.append((correlation, math.nan if truth is None else mean_error_mm(fixed.volume, found, truth)))
    return figures
