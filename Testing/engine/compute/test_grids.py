import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from usreg.compute.grids import interpolate, sample


@given(st.tuples(st.integers(1, 9), st.integers(2, 9), st.integers(2, 9)), st.integers(0, 999))
def test_two_lookups_in_a_tall_image_equal_torchs_lookup_in_a_volume(shape, seed):
    generator = torch.Generator().manual_seed(seed)
    grid, size = torch.rand(1, 2, *shape, generator=generator), torch.tensor(shape[::-1])
    points = (torch.rand(3, 50, 3, generator=generator) - 0.5) * size * 1.5
    expected = sample(grid.expand(3, -1, -1, -1, -1), points, beyond="border")
    found = interpolate(grid, (points + (size - 1) / 2).mT.contiguous())
    np.testing.assert_allclose(found.tolist(), expected.tolist(), atol=1e-4)
