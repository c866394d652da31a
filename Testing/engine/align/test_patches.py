"""`compare` and its shortcuts, held to the plain formulas."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter, map_coordinates

from usreg.align.patches import FLAT, Image, choose_patches, compare, zero_where_nan
from usreg.compute import rigid

SIDE = 24


def as_array(tensor):
    return np.array(tensor.tolist())


def ball_of_tissue(seed, centre):
    grey = 100 + 300 * gaussian_filter(np.random.default_rng(seed).normal(size=(SIDE,) * 3), 1.5)
    inside = np.linalg.norm(np.indices(grey.shape).T - centre, axis=-1) < 11
    return Image.of(torch.tensor(np.stack([grey * inside, inside])[None].tolist()), step=1)


def plain_comparison(basis, seen):
    """One patch, from its (8, n) basis and the (n,) grey levels of the other volume, point by point."""
    shared = (basis[0] == 1) & ~np.isnan(seen)
    count = shared.sum()
    if not count:
        return 0, 0, np.zeros(6), np.zeros((6, 6))
    own, *slopes, other = (row[shared] - row[shared].mean() for row in (*basis[1:], seen))
    slopes = np.array(slopes)
    own_squared, other_squared = own @ own + FLAT * count, other @ other + FLAT * count
    without_gain = np.eye(count) - np.outer(own, own) / own_squared
    lengths = np.sqrt(own_squared * other_squared)
    gradient, hessian = slopes @ without_gain @ other / lengths, slopes @ without_gain @ slopes.T / own_squared
    return count, own @ other / lengths, gradient, hessian


@pytest.mark.parametrize("other_seed", [0, 1], ids=["same tissue", "other tissue"])
def test_a_comparison_equals_a_regression_of_each_patch_by_itself(other_seed):
    patches, image = choose_patches(ball_of_tissue(0, 11), 4, 27), ball_of_tissue(other_seed, 14)
    poses = rigid.from_twist(torch.tensor([[0.02, -0.03, 0.01, 0.3, 0.2, -0.4], [0.3, 0.1, -0.2, 2.3, -1.4, 0.6]]))
    found = compare(patches, image, poses)
    assert (found.shared.min(), found.shared.max()) == (0, 4**3)

    for pose, matrix in enumerate(as_array(poses)):
        for patch, basis in enumerate(as_array(patches.basis[0])):
            where = matrix[:3, :3] @ as_array(patches.points[0, :, patch]) + matrix[:3, 3:] + (SIDE + 1) / 2
            seen = map_coordinates(as_array(image.grey[0, 0]), where[::-1], order=1, cval=np.nan)
            count, correlation, gradient, hessian = plain_comparison(basis, seen)
            assert found.shared[pose, patch] == count
            np.testing.assert_allclose(as_array(found.seen[pose, patch]), np.where(basis[0], seen, np.nan), atol=1e-2)
            np.testing.assert_allclose(found.correlation[pose, patch].item(), correlation, atol=2e-3)
            for fast, plain in ((found.gradient, gradient), (found.hessian, hessian)):
                np.testing.assert_allclose(as_array(fast[pose, patch]), plain, atol=2e-3 * max(abs(plain).max(), 1))


def test_arithmetic_on_nan_equals_a_mask():
    values, marks = torch.tensor([1.0, 2.0, 0.0, -3.0]), torch.tensor([[torch.nan, 7.0, 0.0, -1.0], [torch.nan] * 4])
    assert torch.equal(zero_where_nan(values, marks), values.where(~marks.isnan(), 0))


def test_the_cheaper_comparisons_are_parts_of_the_whole_one():
    patches, image = choose_patches(ball_of_tissue(0, 11), 4, 27), ball_of_tissue(0, 14)
    poses = rigid.from_twist(torch.tensor([[0.02, -0.03, 0.01, 0.3, 0.2, -0.4]]))
    whole, shift = compare(patches, image, poses), compare(patches.without_turn(), image, poses)
    close = partial(torch.testing.assert_close, rtol=1e-3, atol=1e-3)
    close(compare(patches.without_twist(), image, poses).correlation, whole.correlation)
    close((shift.gradient, shift.hessian), (whole.gradient[..., 3:], whole.hessian[..., 3:, 3:]))


@pytest.mark.parametrize("side", [3, 4, 5])
def test_each_patch_holds_the_grey_levels_and_slopes_at_its_own_points(side):
    image = ball_of_tissue(0, 11)
    patches, still = choose_patches(image, side, 8), torch.eye(4)[None]
    points, basis = patches.points.flatten(2), patches.basis[0].transpose(0, 1).flatten(1)
    steps = torch.eye(3)[..., None]
    slopes = torch.cat([image.at(still, points + step) - image.at(still, points - step) for step in steps]) / 2
    used = (basis[0] == 1) & slopes.isfinite().all(0)
    assert used.sum() > 50
    plain = torch.cat([torch.linalg.cross(points[0], slopes, dim=0), slopes])
    torch.testing.assert_close(basis[2:, used], plain[:, used], rtol=1e-3, atol=0.05)


def test_the_twist_metric_is_the_mean_squared_travel():
    generator = torch.Generator().manual_seed(0)
    points, weight = 20 * torch.randn(1, 30, 3, generator=generator) + 5, torch.rand(1, 30, generator=generator)
    twist = torch.randn(6, generator=generator)
    travel = torch.linalg.cross(twist[None, :3], points[0]) + twist[3:]
    plain = weight[0] @ travel.square().sum(1) / weight.sum()
    torch.testing.assert_close(twist @ rigid.twist_metric(points, weight)[0] @ twist, plain, rtol=1e-4, atol=0)
