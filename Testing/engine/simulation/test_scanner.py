import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.impossible import Lathed
from usreg.compute.backend import to_array
from usreg.simulation import Heart, Scanner
from usreg.simulation.devices import WithCatheter
from usreg.simulation.poses import motion, probe_move

SCANNER = Scanner(rays=(32, 32, 80))
TISSUE = Lathed(np.zeros(3), np.array([0, 0, 1.0]))


def test_a_cavity_appears_where_the_pose_puts_it():
    centre, pose = np.array([6.0, -4, 60]), motion(np.array([5.0, -8, 40]), np.array([3.0, 2, -4]))
    volume = SCANNER.scan(Lathed(centre, np.array([0, 0, 1.0]), radius=15, length=15), pose, 64, seed=0)
    k, j, i = np.nonzero((volume.voxels > 0) & (volume.voxels < 45))
    dark = (pose @ volume.voxel_to_world @ np.stack([i, j, k, np.ones_like(i)]))[:3].T
    assert np.linalg.norm(np.median(dark[np.linalg.norm(dark - centre, axis=1) < 25], 0) - centre) < 1.5


@pytest.mark.parametrize("turn", [0, 25])
def test_a_shadow_falls_away_from_the_probe(turn):
    bead = np.array([0, 0, 45.0])
    pose = motion(np.array([0, turn, 0]), np.zeros(3), pivot=bead)
    behind = to_array(SCANNER.echoes(WithCatheter(TISSUE, bead, bead + 0.1, 5), pose, 0))[..., 45:70].mean(-1)
    assert behind[15:17, 15:17].mean() < 0.5 * np.median(behind)


def test_speckle_is_drawn_by_the_seed():
    first, again, other = (to_array(SCANNER.echoes(TISSUE, np.eye(4), seed)) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    grain = [(echoes - echoes.mean((0, 1))).ravel() for echoes in (first, other)]
    assert abs(np.corrcoef(*grain)[0, 1]) < 0.1


def test_the_ventricle_empties_in_systole_and_the_mitral_valve_opens_in_diastole():
    points = torch.cartesian_prod(torch.arange(-24.0, 28, 2), torch.arange(-26.0, 18, 2), torch.arange(12.0, 80, 2))
    full, emptied = ((Heart(0).at(phase).hounsfield(points) > 300).sum() for phase in (0, 0.38))
    assert 0.3 < emptied / full < 0.8

    axis = torch.cartesian_prod(torch.zeros(1), torch.zeros(1), torch.arange(-14.0, 26, 0.25))
    shut, opened = (Heart(0).at(phase).hounsfield(axis).min() for phase in (0, 0.55))
    assert shut < 200 < 300 < opened


@given(st.integers(0, 1000), st.floats(1, 179), st.floats(0, 30))
def test_a_probe_move_has_the_size_asked_for(seed, degrees, shift):
    move = probe_move(np.random.default_rng(seed), degrees, shift)
    assert np.degrees(np.arccos((np.trace(move) - 2) / 2)) == pytest.approx(degrees, abs=1e-6)
    assert np.linalg.norm(move[:3, 3]) == pytest.approx(shift)
