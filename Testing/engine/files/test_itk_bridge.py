import gc

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given

from Testing.engine.samples import affines, rigid_motions, speckle
from usreg import InputError, Volume
from usreg.files.itk_bridge import matrix_from_transform, transform_from_matrix
from usreg.scan.inputs import as_volume

TO_LPS = np.array([-1, -1, 1])


def volume_from_image(image):
    return as_volume(image, "image")


@given(affines)
def test_itk_places_each_voxel_where_the_volume_does(affine):
    volume = Volume(speckle(), affine)
    image = volume.to_sitk()
    assert image[12, 10, 17] == volume.voxels[17, 10, 12]
    expected = TO_LPS * (affine @ (12, 10, 17, 1))[:3]
    np.testing.assert_allclose(image.TransformIndexToPhysicalPoint((12, 10, 17)), expected, atol=1e-9)
    np.testing.assert_allclose(volume_from_image(image).voxel_to_world, affine, atol=1e-9)


@given(affines, rigid_motions)
def test_sitk_resample_with_the_transform_aligns_the_volumes(affine, moving_to_fixed):
    fixed = Volume(speckle(), affine)
    moving = fixed.moved(np.linalg.inv(moving_to_fixed))
    transform = transform_from_matrix(moving_to_fixed)
    aligned = sitk.Resample(moving.to_sitk(), fixed.to_sitk(), transform, sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(sitk.GetArrayViewFromImage(aligned), fixed.voxels)
    np.testing.assert_allclose(matrix_from_transform(transform), moving_to_fixed, atol=1e-8)


def test_a_transform_keeps_its_centre():
    euler = sitk.Euler3DTransform((40, -20, 90), 0.3, 0.2, -1.0, (5, 6, 7))
    chain = sitk.CompositeTransform([euler, sitk.TranslationTransform(3, (1, 2, 3))])
    fixed_point = np.array([10.0, 20.0, 30.0])
    moving_point = TO_LPS * chain.TransformPoint(TO_LPS * fixed_point)
    np.testing.assert_allclose(matrix_from_transform(chain) @ (*moving_point, 1), (*fixed_point, 1))


@pytest.mark.parametrize("transform", [sitk.BSplineTransform(3), sitk.Euler2DTransform()], ids=["deformable", "2D"])
def test_only_linear_3d_transforms_become_matrices(transform):
    with pytest.raises(InputError, match="linear 3D"):
        matrix_from_transform(transform)


def test_a_volume_shares_the_image_s_voxels_and_outlives_it():
    voxels = speckle((96, 96, 96))
    image = sitk.GetImageFromArray(voxels)
    address = sitk.GetArrayViewFromImage(image).ctypes.data
    volume = volume_from_image(image)
    assert volume.voxels.ctypes.data == address
    image *= 0
    del image
    gc.collect()
    np.testing.assert_array_equal(volume.voxels, voxels)


def test_a_2d_image_is_one_voxel_thick():
    assert volume_from_image(sitk.Image(5, 4, sitk.sitkUInt8)).voxels.shape == (1, 4, 5)


def test_grey_stored_as_rgb_is_a_volume_and_other_components_are_not():
    grey = speckle()
    np.testing.assert_array_equal(volume_from_image(sitk.GetImageFromArray(np.stack([grey] * 3, -1))).voxels, grey)
    with pytest.raises(InputError, match="3 frames or colour channels"):
        volume_from_image(sitk.GetImageFromArray(np.stack([grey, grey // 2, grey], -1)))
