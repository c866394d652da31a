import os
import struct
import tempfile
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from Testing.engine.samples import LPS_IDENTITY, affines, oblique_volume, speckle, write_nrrd
from usreg import InputError, Volume, read_volume
from usreg.files import write_volume

EXTENSIONS = [".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd"]
VOLUME = oblique_volume()


def assert_same(got, expected=VOLUME):
    np.testing.assert_array_equal(got.voxels, expected.voxels)
    np.testing.assert_allclose(got.voxel_to_world, expected.voxel_to_world, atol=1e-3)


def written(path, image=None, compress=False):
    sitk.WriteImage(VOLUME.to_sitk() if image is None else image, str(path), compress)
    return path


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_every_format_under_an_awkward_name(tmp_path, extension, compress):
    folder = tmp_path / "Røise 心 1"
    folder.mkdir()
    path = written(folder / f"før v1.2{extension}", compress=compress)
    assert_same(read_volume(path))
    assert_same(read_volume(path.rename(folder / f"etter{extension.upper()}")))


@given(
    affines,
    st.sampled_from([".nrrd", ".NII", ".nii.gz", ".MHA"]),
    st.sampled_from(["u1", "i2", ">u2", "f4", "f8"]),
    st.tuples(*[st.integers(2, 9)] * 3),
)
def test_what_is_written_is_read(affine, extension, dtype, shape):
    volume = Volume(np.random.default_rng(0).integers(0, 255, shape).astype(dtype), affine)
    with tempfile.TemporaryDirectory() as folder:
        write_volume(volume, Path(folder, "new folder", f"Scan{extension}"))
        assert_same(read_volume(Path(folder, "new folder", f"Scan{extension}")), volume)


@pytest.mark.parametrize("extension", [".nrrd", ".nii", ".mha"])
def test_grey_stored_as_rgb(tmp_path, extension):
    assert_same(read_volume(written(tmp_path / f"a{extension}", sitk.Compose([VOLUME.to_sitk()] * 3))))


@pytest.mark.parametrize("extension", [".nrrd", ".nii", ".mha"])
def test_a_fourth_axis_of_length_one(tmp_path, extension):
    assert_same(read_volume(written(tmp_path / f"a{extension}", sitk.JoinSeries([VOLUME.to_sitk()]))))


def test_colour_is_refused(tmp_path):
    voxels = np.stack([speckle(seed=seed) for seed in range(3)], -1)
    path = write_nrrd(tmp_path / "a.nrrd", voxels, "kinds: RGB-color domain domain domain", "spacings: nan 1 1 1")
    with pytest.raises(InputError, match="colour"):
        read_volume(path)


def skewed_nifti(path, amount):
    header = bytearray(written(path).read_bytes())
    struct.pack_into("<h", header, 252, 0)  # qform_code: the sform is all there is
    struct.pack_into("<f", header, 284, struct.unpack_from("<f", header, 284)[0] + amount)  # srow_x[1]
    path.write_bytes(header)
    return path


def test_a_nifti_direction_skewed_by_rounding_is_read(tmp_path, capfd):
    assert_same(read_volume(skewed_nifti(tmp_path / "a.nii", 0.0009)))
    assert capfd.readouterr().err == ""
    assert "ITK_NIFTI_SFORM_PERMISSIVE" not in os.environ


def test_a_sheared_nifti_keeps_its_shear(tmp_path):
    sheared = VOLUME.voxel_to_world.copy()
    sheared[0, 1] += 0.2
    assert_same(read_volume(skewed_nifti(tmp_path / "a.nii", 0.2)), Volume(VOLUME.voxels, sheared))


def test_a_header_key_that_is_not_utf_8(tmp_path):
    path = written(tmp_path / "a.mha")
    path.write_bytes(path.read_bytes().replace(b"DimSize", "Operatør = 1\nDimSize".encode("latin-1"), 1))
    assert_same(read_volume(path))


def test_a_missing_spacing_is_asked_for(tmp_path):
    path = write_nrrd(tmp_path / "a.nrrd", speckle())
    with pytest.raises(InputError, match=r"no voxel spacing.*--spacing"):
        read_volume(path)
    assert_same(read_volume(path, 0.7), Volume(speckle(), LPS_IDENTITY @ np.diag([0.7, 0.7, 0.7, 1])))


def test_a_given_spacing_keeps_the_origin_and_axes(tmp_path):
    doubled = Volume(VOLUME.voxels, VOLUME.voxel_to_world @ np.diag([2, 2, 2, 1]))
    assert_same(read_volume(written(tmp_path / "a.nrrd"), spacing=(1.0, 1.2, 1.4)), doubled)


@pytest.mark.parametrize("spacing", [0, -1, (1, 2), (1, np.nan, 1), "1"])
def test_a_senseless_spacing_is_refused(tmp_path, spacing):
    with pytest.raises(InputError, match="positive numbers"):
        read_volume(written(tmp_path / "a.nrrd"), spacing)


@given(st.sampled_from(EXTENSIONS), st.booleans(), st.floats(0, 0.97))
def test_a_file_cut_anywhere_is_refused_in_one_line(extension, compress, share):
    with tempfile.TemporaryDirectory() as folder:
        path = written(Path(folder, f"a{extension}"), compress=compress)
        data_file = max(Path(folder).iterdir(), key=lambda file: file.stat().st_size)
        os.truncate(data_file, int(share * data_file.stat().st_size))
        with pytest.raises(InputError, match=rf"\A[^\n]*a{extension}: [^\n]*truncated[^\n]*\Z"):
            read_volume(path)


@pytest.mark.parametrize("extension", [".nrrd", ".nii.gz", ".mha"])
def test_damage_inside_compressed_voxels_is_refused(tmp_path, extension):
    path = written(tmp_path / f"a{extension}", compress=True)
    data = bytearray(path.read_bytes())
    data[-900:-800] = bytes(100)
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        read_volume(path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("notes.txt", "not in a known format"),
        ("a.nrrd", "not what its extension says"),
        ("a.NII.gz", "mixed-case"),
        ("a.vol", "proprietary GE.*SlicerHeart"),
    ],
)
def test_other_files_are_named(tmp_path, name, cause):
    (tmp_path / name).write_text("not an image\n" * 99)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_volume(tmp_path / name)


def test_a_missing_file_and_an_empty_folder(tmp_path):
    with pytest.raises(InputError, match=r"a\.nrrd: cannot be read: No such file"):
        read_volume(tmp_path / "a.nrrd")
    with pytest.raises(InputError, match="no DICOM files"):
        read_volume(tmp_path)
