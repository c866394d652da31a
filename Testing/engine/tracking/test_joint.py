"""The joint solution, on links that are made up, with known noise."""

import numpy as np
import pytest

from usreg.simulation.poses import motion
from usreg.tracking import joint
from usreg.tracking.joint import SOUND, JointPoses, Link, carried, from_twist, noise, rms_travel

POINTS = np.vstack([np.random.default_rng(0).normal((0, 0, 70), 25, (200, 3)).T, np.ones(200)])
RING = [motion(np.array([0, 0, 45.0 * n]), np.zeros(3), np.array([40.0, 0, 0])) for n in range(8)]


DRIFT = np.array([0, 0, 0.8, 0, -30, 10])


def link(rng, view, new, error_mm, sound=None):
    """With a `sound`, the link is off by what that does, and tells nothing of it."""
    covariance, drift = noise(POINTS, error_mm), DRIFT * (sound is not None) * (1 if new == view + 1 else -1)
    twist = rng.multivariate_normal(np.zeros(6), covariance) - drift * (sound or 0)
    return Link(from_twist(twist) @ np.linalg.solve(RING[view], RING[new]), covariance, drift)


def around_the_ring(seed, closed, error_mm=0.5, sound=None):
    rng, poses = np.random.default_rng(seed), JointPoses.of_the_reference()
    for new in range(1, 8):
        earlier = [new - 1, 0] if closed and new == 7 else [new - 1]
        poses = poses.adding({view: link(rng, view, new, error_mm, sound) for view in earlier})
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


def test_a_closed_loop_gives_the_speed_of_sound_and_an_open_chain_allows_for_it():
    closed, chain = (around_the_ring(0, closed, 0.05, sound=0.015) for closed in (True, False))
    assert closed.sound == pytest.approx(0.015, abs=0.002) and rms_mm(closed, 4) < 0.3
    assert chain.sound == 0 and chain.most_sound == pytest.approx(SOUND, rel=0.01)
    assert 2 < rms_mm(chain, 4) < chain.error_mm(4, RING[4] @ POINTS)


def test_no_number_of_overlaps_makes_the_speed_of_sound_surer_than_their_common_bias():
    rng, poses = np.random.default_rng(0), JointPoses.of_the_reference()
    for _ in range(20):
        poses = poses.adding({0: link(rng, 0, 1, 0.5, sound=0)._replace(sound=0.01, sound_variance=1e-4)})
    assert 0.8 * joint.BIAS < poses.covariance[0, 0] ** 0.5 < joint.BIAS and poses.sound < 0.0085


def test_what_a_later_overlap_shows_of_the_speed_of_sound_mends_the_earlier_views(monkeypatch):
    monkeypatch.setattr(joint, "BIAS", 0)
    rng = np.random.default_rng(0)
    one = JointPoses.of_the_reference().adding({0: link(rng, 0, 1, 0.01, sound=0.02)})
    two = one.adding({1: link(rng, 1, 2, 0.01, sound=0.02)._replace(sound=0.02, sound_variance=1e-6)})
    assert rms_mm(one, 1) > 0.5 and max(rms_mm(two, 1), rms_mm(two, 2)) < 0.05


@pytest.mark.parametrize("seed", range(10))
def test_a_twist_is_carried_through_any_motion_and_scale_and_a_link_is_reversed(seed):
    rng = np.random.default_rng(seed)
    move, twist = motion(rng.normal(0, 90, 3), rng.normal(0, 50, 3)), rng.normal(0, 1e-5, 6)
    scaled = move @ np.diag([rng.uniform(0.3, 3)] * 3 + [1])
    wanted = scaled @ from_twist(twist) @ np.linalg.inv(scaled)
    np.testing.assert_allclose(from_twist(carried(scaled) @ twist), wanted, atol=1e-6)
    forth = Link(move, noise(POINTS, 1), twist)
    np.testing.assert_allclose(forth.reversed().at(1) @ forth.at(1), np.eye(4), atol=1e-6)
    assert rms_travel(forth.reversed().covariance, np.linalg.solve(move, POINTS)) == pytest.approx(1, rel=1e-3)


def test_a_dropped_view_takes_nothing_from_the_others():
    poses = around_the_ring(1, True)
    fewer = poses.without(3)
    np.testing.assert_array_equal(fewer.to_reference[5], poses.to_reference[6])
    assert fewer.error_mm(5, POINTS) == poses.error_mm(6, POINTS)
