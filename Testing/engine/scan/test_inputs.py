import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from Testing.engine.samples import oblique_volume, rigid, speckle
from usreg import InputError, Volume
from usreg.files import write_transform, write_volume
from usreg.files.itk_bridge import transform_from_matrix
from usreg.scan.inputs import as_matrix, as_ultrasound, as_volume


def test_a_path_an_image_and_a_volume_are_the_same_input(tmp_path):
    volume, path = oblique_volume(), tmp_path / "a.nrrd"
    write_volume(volume, path)
    for source, name in ((volume, "fixed"), (volume.to_sitk(), "fixed"), (path, str(path)), (str(path), str(path))):
        got = as_volume(source, "fixed")
        assert got.name == name
        np.testing.assert_array_equal(got.voxels, volume.voxels)
        np.testing.assert_allclose(got.voxel_to_world, volume.voxel_to_world, atol=1e-12)


def test_a_bare_array_is_refused_with_the_way_in_for_both_axis_orders():
    with pytest.raises(InputError, match=r"moving: a bare ndarray.*\(array, affine.*k, j, i.*\(array\.T, .*i, j, k"):
        as_volume(speckle(), "moving")
    with pytest.raises(InputError, match=r"moving: expected a path.*got int"):
        as_volume(7, "moving")


@pytest.mark.parametrize(("scale", "unit"), [(1e-3, "be metres"), (1e3, "be micrometres")])
def test_an_absurd_size_is_refused_naming_the_unit(scale, unit):
    with pytest.raises(InputError, match=unit):
        as_ultrasound(Volume(speckle(), np.diag([scale] * 3 + [1])), "fixed")


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((1, 64, 64), "one slice"), ((64, 5, 64), "too thin"), ((0, 9, 9), "no voxels"), ((2000,) * 3, "past the limit")],
)
def test_sizes_that_cannot_be_registered(shape, cause):
    with pytest.raises(InputError, match=f"fixed: .*{cause}"):
        as_ultrasound(Volume(np.broadcast_to(np.uint8(1), shape), np.eye(4)), "fixed")


def test_a_volume_needs_no_file_library_and_no_torch():
    code = """
import sys, numpy as np
from usreg import Volume
from usreg.scan.inputs import as_matrix, as_ultrasound
as_ultrasound(Volume(np.random.default_rng(0).random((9, 9, 9)), as_matrix(np.eye(4))), "fixed")
print({"SimpleITK", "pydicom", "torch"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_form_of_initial_gives_the_same_matrix(tmp_path):
    write_transform(rigid(), tmp_path / "a.tfm")
    for form in (rigid(), rigid().tolist(), transform_from_matrix(rigid()), tmp_path / "a.tfm"):
        np.testing.assert_allclose(as_matrix(form), rigid(), atol=1e-9)


def test_a_matrix_typed_with_three_digits_becomes_a_rotation():
    rotation = as_matrix(rigid().round(3))[:3, :3]
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-12)


@pytest.mark.parametrize(
    ("initial", "cause"),
    [
        (np.eye(3), "4x4"),
        (np.full((4, 4), np.nan), "finite"),
        (rigid().T, "last row"),
        (np.diag([1.2, 1, 1, 1]), "not rigid"),
        (np.diag([-1.0, 1, 1, 1]), "not rigid"),
        (sitk.ScaleTransform(3, (0, 1, 1)), "cannot be inverted"),
        (object(), "got object"),
    ],
)
def test_an_initial_that_is_not_rigid_is_refused(initial, cause):
    with pytest.raises(InputError, match=cause):
        as_matrix(initial)
