"""The thesis's loss and schedules, and the pairs that it is scored on."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import usreg
from training.presets import PRESETS
from training.thesis.loss import dissimilarity, ncc, penalty
from training.thesis.recordings import frame_at, moved_copy
from training.thesis.task import ThesisTask
from usreg.compute.backend import CPU, to_floats
from usreg.papers.thesis.alignment import rigid_motion
from usreg.papers.thesis.patches import cut, place_patches
from usreg.papers.thesis.scans import PatchSize, filter_volume
from usreg.simulation import Heart, Scanner, mean_error_mm, probe_movement
from usreg.simulation.poses import behind_left_atrium

IDENTITY = torch.eye(3, 4)


def test_ncc_is_the_correlation_of_the_voxels_inside(rng):
    first, second, inside = rng.random((3, 1, 500))
    expected = np.corrcoef(first[inside > 0.5], (first + second)[inside > 0.5])[0, 1]
    assert ncc(*map(to_floats, (first, first + second, inside > 0.5))).item() == pytest.approx(expected, abs=1e-5)


def test_the_penalty_decays_as_published():
    affines = (IDENTITY + 0.5)[None]
    assert penalty(affines, 0).item() == pytest.approx(4 * 12 * 0.25)
    assert penalty(affines, 10).item() == pytest.approx(12 / (2 + math.exp(5)) * 12 * 0.25)
    assert penalty(IDENTITY[None], 0).item() == 0


def test_the_learning_rate_falls_tenfold_every_25_of_60_epochs():
    settings = PRESETS["thesis"].settings
    optimiser, schedule = ThesisTask(torch.nn.Linear(1, 1), None, [], [], replace(settings, steps=120)).optimiser()
    rates = []
    for _ in range(120):
        rates.append(schedule.get_last_lr()[0])
        optimiser.step()
        schedule.step()
    assert rates == pytest.approx([1e-3] * 50 + [1e-4] * 50 + [1e-5] * 20)
    assert (type(optimiser), settings.batch) == (torch.optim.Adam, 16)


def test_descending_the_loss_finds_the_true_motion():
    pair, size = probe_movement(0, 64, degrees=5, shift_mm=4), PatchSize(16, True)
    fixed, moving = (filter_volume(volume, "bilateral", size, CPU) for volume in (pair.fixed, pair.moving))
    patches = place_patches(fixed, moving, size)
    pairs, affines = cut(fixed, moving, patches, patches, 16), IDENTITY.repeat(len(patches), 1, 1).requires_grad_()
    optimiser = torch.optim.Adam([affines], 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        dissimilarity(pairs, affines).sum().backward()
        optimiser.step()
    assert pair.error_mm(rigid_motion(patches, affines.detach())) < 1.5 < 4 < pair.error_mm(np.eye(4))


def test_a_moved_copy_has_the_motion_that_it_states(simulated_pair, rng):
    fixed, moving, truth = moved_copy(simulated_pair.fixed, rng)
    assert mean_error_mm(fixed, usreg.register(fixed, moving).moving_to_fixed, truth) < 0.5
    assert mean_error_mm(fixed, np.eye(4), truth) > 3


def test_end_systole_is_found_in_a_beat(rng):
    scanner, pose, phases = Scanner(rays=(24, 24, 48)), behind_left_atrium(rng), (0, 0.13, 0.38, 0.7, 0.9)
    frames = tuple(scanner.scan(Heart(3).at(phase), pose, 40, seed) for seed, phase in enumerate(phases))
    assert frame_at(frames, "end-diastole") is frames[0]
    assert frame_at(frames, "end-systole") is frames[2]
