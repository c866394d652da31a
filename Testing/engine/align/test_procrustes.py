import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from Testing.engine.samples import rigid as rigid_matrix
from Testing.engine.samples import rigid_motions
from usreg.align.procrustes import procrustes, robust_poses
from usreg.compute import rigid
from usreg.compute.backend import to_array, to_floats

POINTS = np.random.default_rng(0).normal(0, 20, (200, 3))


def moved(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def gap(found, truth, points=POINTS):
    return np.linalg.norm(moved(to_array(found), points) - moved(truth, points), axis=1).mean()


@given(rigid_motions, st.sampled_from([(1, 1, 1), (1, 1, 0), (1, 0.2, 0.2)]))
def test_any_motion_is_recovered_from_round_flat_and_long_clouds(truth, proportions):
    points = POINTS * proportions
    found = procrustes(to_floats(points), to_floats(moved(truth, points)), torch.ones(1, len(points)))[0]
    assert gap(found, truth, points) < 0.01


def test_mirrored_points_give_a_rotation_not_a_reflection():
    found = procrustes(to_floats(POINTS), to_floats(POINTS * (1, 1, -1)), torch.ones(1, len(POINTS)))[0]
    assert abs(torch.linalg.det(found) - 1) < 1e-4


@given(rigid_motions)
def test_one_right_pair_in_six_is_enough(truth):
    rng = np.random.default_rng(1)
    targets = rng.permutation(POINTS)
    targets[::6] = POINTS[::6] + rng.normal(0, 0.7, POINTS[::6].shape)
    found = robust_poses(to_floats(POINTS), to_floats(moved(truth, targets)), 5, seeds=48, count=3, radius=32)
    assert gap(found[0], truth) < 1


def test_a_rival_motion_comes_second():
    first, second = rigid_matrix(), rigid_matrix((1, 1, 0), (0, 5, 0))
    targets = moved(first, POINTS)
    targets[::3] = moved(second, POINTS[::3])
    found = robust_poses(to_floats(POINTS), to_floats(targets), 5, seeds=48, count=2, radius=32)
    assert gap(found[0], first) < 0.1
    assert gap(found[1], second) < 0.1


@given(st.tuples(*[st.floats(-30, 30)] * 6))
def test_every_twist_is_rigid_and_undone_by_its_inverse(twist):
    motion = rigid.from_twist(torch.tensor(twist))
    assert abs(torch.linalg.det(motion) - 1) < 1e-4
    assert torch.allclose(rigid.invert(motion) @ motion, torch.eye(4), atol=1e-4)
