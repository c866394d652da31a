from itertools import product

import numpy as np
import pytest
import SimpleITK as sitk

import usreg
from Testing.engine.samples import sector


def noisy_wall(shape, seed=0):
    clean = np.where(np.indices(shape)[2] < shape[2] // 2, 45, 190)
    noisy = (clean + np.random.default_rng(seed).normal(0, 14, shape)).clip(1, 255).astype(np.uint8)
    return clean, noisy


@pytest.mark.parametrize("spacing", [(0.9, 1.1, 1.3), (3.0, 3.0, 3.0)])
def test_bilateral_agrees_with_itk(spacing):
    volume = usreg.Volume(noisy_wall((26, 28, 30))[1], np.diag([*spacing, 1]))
    exact = sitk.GetArrayFromImage(sitk.Bilateral(sitk.Cast(volume.to_sitk(), sitk.sitkFloat32), 3.5, 40))
    assert abs(usreg.bilateral(volume).voxels - exact)[6:-6, 6:-6, 6:-6].mean() < 1  # ITK repeats the edge voxels


def test_nlm_agrees_with_its_definition():
    voxels = noisy_wall((12, 13, 14))[1]
    filtered = usreg.nlm(usreg.Volume(voxels, np.eye(4)), window=5, step=1, strength=20).voxels
    padded = np.pad(voxels.astype(float), 1)
    for place in [(6, 6, 7), (0, 0, 0), (11, 12, 13), (0, 12, 5), (11, 0, 6)]:
        near = [range(max(at - 2, 0), min(at + 3, side)) for at, side in zip(place, voxels.shape, strict=True)]
        patches = np.array([padded[k : k + 3, j : j + 3, i : i + 3] for k, j, i in [place, *product(*near)]])
        weights = np.exp(-np.square(patches[1:] - patches[0]).mean((1, 2, 3)) / 20**2)
        assert filtered[place] == pytest.approx(np.average(patches[1:, 1, 1, 1], weights=weights), abs=0.51)


@pytest.mark.parametrize("name", ["bilateral", "nlm"])
def test_a_filter_removes_noise_and_keeps_the_wall_the_rim_and_the_geometry(name):
    clean, noisy = noisy_wall((40, 44, 48))
    inside = sector(clean.shape)
    volume = usreg.Volume(noisy * inside, np.diag([0.7, 0.7, 0.7, 1]))
    filtered = getattr(usreg, name)(volume)
    assert filtered.voxels.dtype == np.uint8
    assert np.array_equal(filtered.voxel_to_world, volume.voxel_to_world)
    assert not filtered.voxels[~inside].any()
    assert (filtered.voxels - clean)[inside].std() < 0.6 * (noisy - clean)[inside].std()


def test_a_float_volume_keeps_its_scale():
    voxels = noisy_wall((20, 20, 20))[1]
    voxels[0, 0, 0] = 255
    as_bytes, as_floats = (usreg.bilateral(usreg.Volume(v, np.eye(4))).voxels for v in (voxels, voxels / 255))
    assert abs(as_floats * 255 - as_bytes).max() < 0.6


def test_the_transfer_function_darkens_blood_and_lifts_tissue():
    voxels = np.random.default_rng(0).integers(1, 256, (16, 16, 16), np.uint8)
    shown = usreg.preprocess(usreg.Volume(voxels, np.eye(4)), filter="none").voxels
    assert [shown[voxels == grey].max() for grey in (20, 48, 160)] == [0, 19, 181]


@pytest.mark.parametrize(("name", "option"), [("bilateral", {"sigma_domain": 0}), ("nlm", {"window": 10})])
def test_a_bad_setting_is_named(name, option):
    with pytest.raises(usreg.InputError, match=next(iter(option))):
        getattr(usreg, name)(usreg.Volume(noisy_wall((9, 9, 9))[1], np.eye(4)), **option)
