import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from usreg.compute.backend import CPU
from usreg.compute.grids import blur, interpolate, resampler, sample


@given(st.tuples(st.integers(1, 9), st.integers(2, 9), st.integers(2, 9)), st.integers(0, 999))
def test_two_lookups_in_a_tall_image_equal_torchs_lookup_in_a_volume(shape, seed):
    generator = torch.Generator().manual_seed(seed)
    grid, size = torch.rand(1, 2, *shape, generator=generator), torch.tensor(shape[::-1])
    points = (torch.rand(3, 50, 3, generator=generator) - 0.5) * size * 1.5
    expected = sample(grid.expand(3, -1, -1, -1, -1), points, beyond="border")
    found = interpolate(grid, (points + (size - 1) / 2).mT.contiguous())
    np.testing.assert_allclose(found.tolist(), expected.tolist(), atol=1e-4)


def plain_means(centres, length, sigma):
    """(centres, length): whole Gaussians that sum to 1 on an endless axis, of which `length` voxels hold anything."""
    voxels = np.arange(-200, 200)
    weights = np.exp(-0.5 * ((voxels - np.array(centres)[:, None]) / sigma) ** 2)
    return (weights / weights.sum(1, keepdims=True))[:, (voxels >= 0) & (voxels < length)]


@given(st.integers(1, 30), st.integers(1, 12), st.floats(0.3, 4), st.floats(0.4, 5), st.floats(-3, 3))
def test_a_resampler_takes_gaussian_means_about_the_middle_of_an_axis(length, count, step, sigma, offset):
    centres = (length - 1) / 2 + offset + np.linspace(-0.5, 0.5, count) * (count - 1) * step
    found = resampler(length, count, step, sigma, CPU, offset=offset)
    np.testing.assert_allclose(found.tolist(), plain_means(centres, length, sigma), atol=1e-3)


@given(st.tuples(*[st.integers(1, 12)] * 3), st.tuples(*[st.floats(0.4, 3)] * 3), st.integers(0, 999))
def test_a_blur_equals_a_gaussian_filter_with_nothing_beyond_the_grid(shape, sigmas, seed):
    grid = torch.rand(2, *shape, generator=torch.Generator().manual_seed(seed))
    expected = gaussian_filter(grid.tolist(), (0, *sigmas), mode="constant", truncate=8)
    np.testing.assert_allclose(blur(grid, sigmas).tolist(), expected, atol=2e-3)


@given(st.tuples(*[st.integers(4, 13)] * 3), st.integers(2, 4), st.integers(0, 999))
def test_a_blur_in_steps_gives_the_mean_at_the_middle_of_each_whole_block(shape, step, seed):
    grid = torch.rand(shape, generator=torch.Generator().manual_seed(seed))
    means = [
        plain_means([np.arange(n, n + step).mean() for n in range(0, size - step + 1, step)], size, 1.2)
        for size in shape
    ]
    expected = np.einsum("ad,bh,cw,dhw->abc", *means, grid.tolist(), optimize=True)
    np.testing.assert_allclose(blur(grid, 1.2, step).tolist(), expected, atol=2e-3)
