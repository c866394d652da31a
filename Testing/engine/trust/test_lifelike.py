"""Clutter, deformation and devices: right and trusted where that can be had, and otherwise rejected."""

import numpy as np
import pytest

import usreg
from benchmarks.lifelike import make_lifelike
from benchmarks.pairs import limit_mm
from usreg.align import clutter
from usreg.simulation import mean_error_mm


@pytest.mark.parametrize("tier", ["bent", "haze", "device", "angle", "slab", "all", "rest", "frozen"])
def test_a_lifelike_pair_is_right_and_trusted(tier):
    pair = make_lifelike("simulated", tier, seed=2)
    result = usreg.register(pair.fixed, pair.moving)
    assert result.trusted, result.reason
    assert pair.error_mm(result.moving_to_fixed) < min(1.2 * result.expected_error_mm, 0.6 * limit_mm(pair.fixed))


def test_deformation_counts_at_about_its_own_size():
    pair = make_lifelike("simulated", "bent", seed=3)
    result = usreg.register(pair.fixed, pair.moving)
    error = pair.error_mm(result.moving_to_fixed)
    assert 0.8 < error < result.expected_error_mm < 2 * error


def test_anatomy_that_no_rigid_motion_lines_up_is_rejected():
    pair = make_lifelike("simulated", "warped", seed=2)
    result = usreg.register(pair.fixed, pair.moving)
    assert pair.error_mm(result.moving_to_fixed) > limit_mm(pair.fixed)
    assert result.reason_code == "deformed"


def grainy(volume, strength):
    """Multiplied by one pattern of blocks, which stays with the probe."""
    blocks = np.random.default_rng(0).normal(0, strength, np.array(volume.voxels.shape) // 3 + 1)
    pattern = np.kron(blocks, np.ones((3, 3, 3)))[tuple(map(slice, volume.voxels.shape))]
    return usreg.Volume((volume.voxels + 60.0 * (volume.voxels > 0)) * np.exp(pattern), volume.voxel_to_world)


def test_the_anatomy_is_found_under_a_pattern_that_stays_with_the_probe(monkeypatch):
    pair = make_lifelike("simulated", "haze", seed=2)
    fixed, moving = grainy(pair.fixed, 0.22), grainy(pair.moving, 0.22)
    result = usreg.register(fixed, moving)
    assert result.trusted, result.reason
    assert pair.error_mm(result.moving_to_fixed) < 1.5 < 8 < pair.error_mm(np.eye(4))

    monkeypatch.setattr(clutter, "without_clutter", lambda grids: grids)
    assert usreg.register(fixed, moving).reason_code == "clutter"


def test_a_pattern_that_hides_the_anatomy_is_not_taken_for_a_probe_at_rest():
    pair = make_lifelike("simulated", "haze", seed=2)
    fixed, moving = grainy(pair.fixed, 0.7), grainy(pair.moving, 0.7)
    assert usreg.register(fixed, moving).reason_code == "clutter"
    assert usreg.Tracker(fixed).update(moving).reason_code == "clutter"


@pytest.mark.parametrize("speckle", [0.1, 0.3])
@pytest.mark.parametrize("balls", [4, 12])
def test_a_probe_at_rest_over_sharp_edges_and_plain_speckle_is_trusted(balls, speckle):
    rng, points = np.random.default_rng(balls), np.moveaxis(np.indices((64, 64, 64)), 0, -1)
    grey = np.full(points.shape[:3], 90.0)
    for n, centre in enumerate(rng.uniform(12, 52, (balls, 3))):
        grey[np.linalg.norm((points - centre) / rng.uniform(6, 14, 3), axis=-1) < 1] = (10, 220)[n % 2]
    scans = [usreg.Volume(grey * np.exp(rng.normal(0, speckle, grey.shape)), np.diag([2.0, 2, 2, 1])) for _ in range(2)]
    result = usreg.register(*scans)
    assert result.trusted, result.reason
    assert mean_error_mm(scans[0], result.moving_to_fixed, np.eye(4)) < 0.5
