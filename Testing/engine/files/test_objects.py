"""Each library opens a file in its own way, and its image must be what `read_sequence` makes of that file."""

import numpy as np
import pytest
import SimpleITK as sitk

from Testing.engine.samples import oblique_volume, speckle
from usreg import InputError, Volume, read_sequence
from usreg.scan.inputs import as_frames, as_sequence, as_volume

VOLUME = oblique_volume()
FRAMES = [Volume(speckle(seed=seed), VOLUME.voxel_to_world).to_sitk() for seed in range(5)]
IMAGES = {
    "volume": FRAMES[0],
    "sequence": sitk.JoinSeries(FRAMES, 0, 0.04),
    "2D": sitk.GetImageFromArray(speckle()[15]),
}


def library(name):
    return pytest.importorskip(name)


LOADERS = {
    "SimpleITK": sitk.ReadImage,
    "nibabel": lambda path: library("nibabel").load(path),
    "TorchIO": lambda path: library("torchio").ScalarImage(path),
    "MONAI": lambda path: library("monai.transforms").LoadImage()(path),
    "MONAI, channel first": lambda path: library("monai.transforms").LoadImage(ensure_channel_first=True)(path),
    "ITK": lambda path: library("itk").imread(path),
}


@pytest.mark.parametrize("kind", IMAGES)
@pytest.mark.parametrize("loader", LOADERS)
def test_an_image_is_what_its_file_is(tmp_path, loader, kind):
    path = str(tmp_path / "a.nii.gz")
    sitk.WriteImage(IMAGES[kind], path)
    for got, expected in zip(as_frames(LOADERS[loader](path), "fixed"), read_sequence(path).frames, strict=True):
        np.testing.assert_array_equal(got.voxels, expected.voxels)
        np.testing.assert_allclose(got.voxel_to_world, expected.voxel_to_world, atol=1e-4)


def test_nibabel_in_metres_and_milliseconds():
    voxels = np.stack([VOLUME.voxels.T] * 2, -1)
    image = library("nibabel").Nifti1Image(voxels, np.diag([1e-3] * 3 + [1]) @ VOLUME.voxel_to_world)
    image.header.set_xyzt_units("meter", "msec")
    image.header["pixdim"][4] = 40
    sequence = as_sequence(image)
    np.testing.assert_allclose(sequence.frames[1].voxel_to_world, VOLUME.voxel_to_world, atol=1e-4)
    assert sequence.times == pytest.approx([0, 0.04])


@pytest.mark.parametrize("space", ["RAS", "LPS"])
def test_a_monai_image_that_was_turned_keeps_each_voxel_in_its_place(space):
    affine = np.diag([1, 1, 1, 1] if space == "RAS" else [-1, -1, 1, 1]) @ VOLUME.voxel_to_world
    image = library("monai.data").MetaTensor(VOLUME.voxels.T[None].copy(), affine, meta={"space": space})
    got = as_volume(library("monai.transforms").Rotate90()(image), "fixed")
    i, j, k, _ = np.linalg.solve(got.voxel_to_world, VOLUME.voxel_to_world @ (9, 12, 17, 1)).round().astype(int)
    assert got.voxels[k, j, i] == VOLUME.voxels[17, 12, 9] != 0
    with pytest.raises(InputError, match="pass it as it is"):
        Volume(image[0], image.affine)
