"""A speed of sound that is not the scanner's."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import usreg
from usreg.simulation import mean_error_mm
from usreg.simulation.artefacts import Artefacts
from usreg.simulation.poses import motion
from usreg.simulation.procedure import Procedure
from usreg.tracking.sound import misdrawn


@pytest.mark.parametrize("seed", range(10))
def test_the_bend_is_that_of_snells_law_wherever_the_probe_lies(seed):
    rng = np.random.default_rng(seed)
    probe, sound = motion(rng.normal(0, 90, 3), rng.normal(0, 80, 3)), rng.uniform(-0.03, 0.03)
    angle, spin, depth = rng.uniform((0, 0, 10), (0.8, 7, 140), (50, 3)).T

    def places(angle, depth):
        return np.array([np.sin(angle) * np.cos(spin), np.sin(angle) * np.sin(spin), np.cos(angle)]) * depth

    drawn, true = places(angle, depth), places(np.arcsin(np.sin(angle) * (1 + sound)), depth * (1 + sound))
    bend = sound * misdrawn(probe @ np.vstack([drawn, np.ones(50)]), probe)
    np.testing.assert_allclose(bend, probe[:3, :3] @ (true - drawn), atol=0.35)
    np.testing.assert_allclose(Artefacts(sound_error=sound).true_places(torch.tensor(drawn.T), 0), true.T, atol=1e-6)


@pytest.mark.parametrize("sound", [-0.02, 0.02])
def test_the_overlaps_of_a_mosaic_correct_the_way_between_its_views(sound):
    procedure = Procedure(2, 80)
    procedure = replace(procedure, scanner=replace(procedure.scanner, artefacts=Artefacts(sound_error=sound)))
    tilts = (0, -25), (0, 25), (22, 0), (-22, 0), (0, 0)
    poses = [motion(np.array([*tilt, 0.0]), np.zeros(3)) for tilt in tilts]
    views = [procedure.scan(procedure.heart, pose, n) for n, pose in enumerate(poses)]
    joint, alone = usreg.stitch(views).registrations[1], usreg.register(*views[:2])
    truth = np.linalg.solve(poses[1], poses[0])
    joint_mm, alone_mm = (mean_error_mm(views[1], np.linalg.inv(one.moving_to_fixed), truth) for one in (joint, alone))
    assert joint.trusted and joint_mm < 1 < alone_mm


@pytest.mark.parametrize("sound", [-0.02, 0.02])
def test_tissue_beside_and_behind_the_probe_is_hardly_moved(sound):
    """The true error of a pair follows tissue that only the other probe sees."""
    points = torch.tensor(np.random.default_rng(0).normal(0, 50, (500, 3)))
    moved = (Artefacts(sound_error=sound).true_places(points, 0) - points).norm(dim=1)
    assert (moved < 3.5 * abs(sound) * points.norm(dim=1)).all()
