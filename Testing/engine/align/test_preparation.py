"""A reference is prepared once, and never mistaken for another."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import usreg
from usreg.align import network, preparation
from usreg.scan.working_grid import Scan
from usreg.simulation import mean_error_mm, probe_movement


@pytest.fixture
def gridded(monkeypatch):
    preparation._slot_for.cache_clear()
    scans, grid = [], Scan.grid
    monkeypatch.setattr(Scan, "grid", lambda scan, *rest: scans.append(scan) or grid(scan, *rest))
    return scans


def test_a_reference_that_is_read_again_is_not_prepared_again(gridded):
    first, second = (probe_movement(3, 56, degrees, 5) for degrees in (10, 20))
    usreg.register(first.fixed, first.moving)
    gridded.clear()
    reused = usreg.register(replace(first.fixed, voxels=first.fixed.voxels.copy()), second.moving)
    assert len(gridded) == 1
    preparation._slot_for.cache_clear()
    np.testing.assert_array_equal(reused.moving_to_fixed, usreg.register(first.fixed, second.moving).moving_to_fixed)
    assert second.error_mm(reused.moving_to_fixed) < 1


def test_a_reference_that_is_written_over_is_prepared_again():
    pair = probe_movement(3, 56, 15, 5)
    buffer = replace(pair.fixed, voxels=pair.fixed.voxels.copy())
    assert pair.error_mm(usreg.register(buffer, pair.moving).moving_to_fixed) < 1
    buffer.voxels[:] = pair.moving.voxels
    assert mean_error_mm(buffer, usreg.register(buffer, pair.moving).moving_to_fixed, np.eye(4)) < 0.1


@pytest.mark.parametrize("change", ["mask", "filter", "one voxel"])
def test_whatever_changes_the_reference_prepares_it_again(gridded, change):
    pair = probe_movement(3, 56, 10, 5)
    usreg.register(pair.fixed, pair.moving)
    gridded.clear()
    voxels = pair.fixed.voxels.copy()
    voxels[tuple(side // 2 | 1 for side in voxels.shape)] += change == "one voxel"
    options = {"mask": {"fixed_mask": pair.fixed}, "filter": {"filter": "none"}}.get(change, {})
    usreg.register(replace(pair.fixed, voxels=voxels), pair.moving, **options)
    assert len(gridded) == 2


@pytest.mark.parametrize(("size", "stride"), [(1, 1), (3, 1), (4, 2)])
def test_one_volume_is_convolved_as_torch_does_it(size, stride):
    torch.manual_seed(0)
    layer, volume = network.Layer(3, 5, size, stride, batch_norm=False), torch.randn(1, 3, 8, 4, 12)
    torch.testing.assert_close(layer(volume), layer.conv(volume), atol=1e-5, rtol=1e-4)
