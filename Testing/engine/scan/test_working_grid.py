import numpy as np
import pytest
from hypothesis import given

from Testing.engine.samples import affines, sector, speckle
from usreg import Volume
from usreg.compute.backend import CPU, to_array, to_tensor
from usreg.compute.grids import lattice
from usreg.scan.sector import Survey, fill_sector, survey
from usreg.scan.working_grid import Scan, _bin, plan

SHAPE = (40, 44, 48)


def test_black_blood_is_inside_the_sector_even_where_it_opens_to_the_rim():
    inside = sector(SHAPE)
    echo = inside.copy()
    echo[20:30, 18:26, 20:] = False
    assert np.array_equal(to_array(fill_sector(to_tensor(echo))), inside)


def test_a_small_sector_in_a_large_array_is_measured():
    voxels = np.pad(speckle(SHAPE), ((150, 20), (10, 160), (90, 90)))
    found = survey(Volume(voxels, np.diag([0.5, 0.5, 0.5, 1])))
    assert found.cubic_mm == pytest.approx(np.count_nonzero(voxels) / 8, rel=0.05)
    assert found.centre == pytest.approx(np.mean(np.nonzero(voxels), 1), abs=0.6)


def spot_gap_in_voxels(affine, scale=1):
    """A bright spot must lie at the same place in the world before and after resampling."""
    spot = np.array([29.3, 20.6, 26.1]) * scale
    k, j, i = np.ogrid[tuple(slice(side * scale) for side in SHAPE)]
    bump = np.exp(-((k - spot[0]) ** 2 + (j - spot[1]) ** 2 + (i - spot[2]) ** 2) / (3 * scale) ** 2)
    voxels = ((20 + 220 * bump) * sector([side * scale for side in SHAPE])).astype(np.uint8)
    volume = Volume(voxels, affine)
    scan = Scan(volume, survey(volume))
    layout = plan([volume], [scan.sector], 30_000)
    grey, coverage = to_array(scan.grid(layout, CPU))
    excess = np.maximum(grey - 0.3 * grey.max(), 0) * (coverage > 0.5)
    centre = np.tensordot(excess, to_array(lattice(layout.shape, 1, CPU)), 3) / excess.sum()
    assert np.linalg.det(scan.to_world(layout)) > 0
    found = np.linalg.inv(affine) @ scan.to_world(layout) @ [*centre, 1]
    return np.linalg.norm(found[:3] - spot[::-1]) / scale


@given(affines)
def test_any_spacing_origin_and_axis_direction_keeps_tissue_in_place(affine):
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    affine[:3, :3] *= np.clip(spacing, spacing.max() / 3, None) / spacing
    assert spot_gap_in_voxels(affine) < 0.1


def test_a_sheared_grid_keeps_tissue_in_place():
    sheared = np.eye(4)
    sheared[1, 2] = 0.3
    assert spot_gap_in_voxels(sheared) < 0.1


@pytest.mark.parametrize("scale", [3, 7])
def test_binning_a_large_volume_keeps_tissue_in_place(scale):
    assert spot_gap_in_voxels(np.eye(4), scale) < 0.1


@pytest.mark.parametrize("seed", range(8))
def test_the_bins_are_plain_sums(seed):
    rng = np.random.default_rng(seed)
    voxels, start = rng.integers(0, 256, rng.integers(20, 30, 3), np.uint8), rng.integers(0, 4, 3)
    stop, factors = voxels.shape - rng.integers(0, 3, 3) * (seed % 2), rng.integers(1, 7, 3)
    strides, counts = np.array([*rng.integers(1, 3, 2), 1]), (stop - start) // factors
    box = voxels[tuple(map(slice, start, start + counts * factors))]
    blocks = box.reshape(np.column_stack([counts, factors]).ravel())[:, :: strides[0], :, :: strides[1]]
    sums = _bin(to_tensor(voxels), Survey(start, stop, start, 1, 1), factors, strides)
    np.testing.assert_array_equal(to_array(sums), blocks.sum((1, 3, 5)))
