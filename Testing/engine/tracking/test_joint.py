"""The joint solution, on links that are made up, with known noise."""

import numpy as np
import pytest

from usreg.simulation.poses import motion
from usreg.tracking.joint import JointPoses, Link, from_twist, noise, rms_travel

POINTS = np.vstack([np.random.default_rng(0).normal((0, 0, 70), 25, (200, 3)).T, np.ones(200)])
RING = [motion(np.array([0, 0, 45.0 * n]), np.zeros(3), np.array([40.0, 0, 0])) for n in range(8)]


def link(rng, view, new, error_mm):
    twist = rng.multivariate_normal(np.zeros(6), noise(POINTS, error_mm))
    return Link(view, np.linalg.solve(RING[view], RING[new]) @ from_twist(twist), POINTS, error_mm)


def around_the_ring(seed, closed, error_mm=0.5):
    rng, poses = np.random.default_rng(seed), JointPoses.of_the_reference()
    for new in range(1, 8):
        earlier = [new - 1, 0] if closed and new == 7 else [new - 1]
        poses = poses.adding([link(rng, view, new, error_mm) for view in earlier])
    return poses


def rms_mm(poses, view):
    return np.sqrt(np.square((poses.to_reference[view] - RING[view]) @ POINTS).sum(0).mean())


def test_noise_has_the_size_that_it_is_given():
    assert rms_travel(noise(POINTS, 0.7), POINTS) == pytest.approx(0.7, rel=1e-3)


def test_exact_links_give_exact_rigid_poses():
    np.testing.assert_allclose(around_the_ring(0, True, 1e-9).to_reference, RING, atol=0.02)
    turns = around_the_ring(0, True).to_reference[:, :3, :3]
    np.testing.assert_allclose(turns @ turns.swapaxes(1, 2), [np.eye(3)] * 8, atol=1e-9)


def test_closing_a_loop_mends_the_earlier_views_and_the_uncertainty_is_the_true_one():
    true = {}
    for closed in (False, True):
        runs = [around_the_ring(seed, closed) for seed in range(60)]
        true[closed] = np.sqrt(np.mean([rms_mm(poses, 6) ** 2 for poses in runs]))
        assert runs[0].error_mm(6, RING[6] @ POINTS) == pytest.approx(true[closed], rel=0.15)
        assert np.array_equal(runs[0].to_reference[0], np.eye(4))
    assert true[True] < 0.6 * true[False]


def test_a_dropped_view_takes_nothing_from_the_others():
    poses = around_the_ring(1, True)
    fewer = poses.without(3)
    np.testing.assert_array_equal(fewer.to_reference[5], poses.to_reference[6])
    assert fewer.error_mm(5, POINTS) == poses.error_mm(6, POINTS)
