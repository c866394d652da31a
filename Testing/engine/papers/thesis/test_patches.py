"""Placing patches, cutting them, and joining their answers."""

import numpy as np
import pytest
import torch

from Testing.engine.samples import rigid, speckle
from usreg import InputError, Volume
from usreg.compute.backend import CPU, to_floats
from usreg.papers.thesis.alignment import rigid_motion
from usreg.papers.thesis.patches import cut, place_patches
from usreg.papers.thesis.scans import PatchSize, filter_volume
from usreg.simulation import mean_error_mm

COARSE, FULL = PatchSize(16, True), PatchSize(128, False)
MIRRORED = rigid(shift=(300.0, -800.0, 1200.0)) @ np.diag([-2.0, 2.5, 3.0, 1])


def scan_of(voxels, voxel_to_world, size=COARSE):
    return filter_volume(Volume(voxels, voxel_to_world), "none", size, CPU)


def test_full_size_patches_are_128_voxels_wide_and_25_apart():
    scan = scan_of(speckle((100, 100, 100)), np.diag([1.8, 1.8, 1.8, 1]), FULL)
    patches = place_patches(scan, scan, FULL)
    assert np.allclose(patches[:, :3, :3] * 2, np.eye(3) * 128 * 0.7)
    for along_axis in patches[:, :3, 3].T:
        assert np.allclose(np.diff(np.unique(along_axis.round(6))), 25 * 0.7)


def test_patches_are_kept_down_to_70_percent_inside_even_where_the_blood_is_black():
    voxels = np.ceil(speckle((60, 60, 60)) / 13).astype(np.uint8)  # up to 20, which the transfer function makes 0
    scan = scan_of(voxels, MIRRORED)
    patches = place_patches(scan, scan, COARSE)
    pairs = cut(scan, scan, patches, patches, 16)
    assert not pairs[:, :2].any()
    assert 0.68 < pairs[:, 2].mean((1, 2, 3)).min() < 0.74


@pytest.mark.parametrize("spacing", [0.4, 40.0])
def test_a_fitted_patch_suits_a_sector_of_any_size(spacing):
    scan = scan_of(speckle((48, 48, 48)), np.diag([spacing] * 3 + [1]))
    assert 16 <= len(place_patches(scan, scan, COARSE)) < 300


def test_a_small_sector_cannot_hold_a_full_size_patch():
    scan = scan_of(speckle((48, 48, 48)), np.eye(4), FULL)
    with pytest.raises(InputError, match="a patch of 90 mm"):
        place_patches(scan, scan, FULL)


def test_a_patch_shows_the_same_tissue_however_the_volume_is_stored(simulated_pair):
    volume = simulated_pair.fixed
    swap = np.array([[0, 0, -1, volume.voxels.shape[2] - 1], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    fixed = scan_of(volume.voxels, volume.voxel_to_world)
    moving = scan_of(volume.voxels.T[::-1].astype(np.float32) * 7, volume.voxel_to_world @ swap)
    patches = place_patches(fixed, moving, COARSE)
    pairs = cut(fixed, moving, patches, patches, 16)
    assert (pairs[:, 0] - pairs[:, 1]).abs().mean() < 0.02 * pairs[:, 0].mean()


@pytest.mark.parametrize("count", [1, 12])
def test_true_patch_answers_give_the_true_motion_on_a_grid_that_is_no_cube(count):
    volume = Volume(speckle((40, 50, 70)), MIRRORED)
    scan = scan_of(volume.voxels, MIRRORED)
    patches = place_patches(scan, scan, COARSE)[:count]
    truth = rigid((0.1, -0.15, 0.05), (4.0, -3.0, 6.0))
    affines = to_floats(np.linalg.inv(patches) @ np.linalg.inv(truth) @ patches)[:, :3]
    assert mean_error_mm(volume, rigid_motion(patches, affines), truth) < 0.01
    assert mean_error_mm(volume, rigid_motion(patches, torch.eye(3, 4).expand(count, 3, 4)), np.eye(4)) < 0.01
