import numpy as np
import pytest
import SimpleITK as sitk

from Testing.engine.samples import speckle, write_nrrd
from usreg import InputError, Volume, read_sequence, read_volume

FRAMES = np.stack([speckle(seed=seed) for seed in range(3)])  # three, like the channels of RGB
AFFINE = np.array([[-0.5, 0, 0, -1], [0, -0.6, 0, -2], [0, 0, 0.7, 3], [0, 0, 0, 1]])
SPACE = ("space: left-posterior-superior", "space origin: (1,2,3)")
AXES = "(0.5,0,0) (0,0.6,0) (0,0,0.7)"


def assert_frames(sequence, times):
    np.testing.assert_array_equal([frame.voxels for frame in sequence.frames], FRAMES)
    np.testing.assert_allclose(sequence.frames[-1].voxel_to_world, AFFINE, atol=1e-6)
    assert sequence.times == (None if times is None else pytest.approx(times))


def slicer_sequence(path, values="0 0.04 0.1", unit="s", kind="list"):
    layout = (f"kinds: domain domain domain {kind}", f"space directions: {AXES} none", f'units: "" "" "" "{unit}"')
    return write_nrrd(path, FRAMES, *SPACE, *layout, f"axis 3 index values:={values}")


def four_dimensional(path, step):
    sitk.WriteImage(sitk.JoinSeries([Volume(frame, AFFINE).to_sitk() for frame in FRAMES], 0.0, step), str(path))
    return path


@pytest.mark.parametrize(
    ("values", "unit", "times"),
    [
        ("0 0.04 0.1", "s", [0, 0.04, 0.1]),
        ("0 40 100", "ms", [0, 0.04, 0.1]),
        ("0 1 2", "", None),
        ("0 40 80", "%", None),
        ("ED mid ES", "", None),
    ],
)
def test_slicer_sequence(tmp_path, values, unit, times):
    assert_frames(read_sequence(slicer_sequence(tmp_path / "a.seq.nrrd", values, unit)), times)


def test_older_slicer_sequence_with_the_frames_first(tmp_path):
    layout = ("kinds: list domain domain domain", f"space directions: none {AXES}", "axis 0 index values:=0 0.04 0.1")
    path = write_nrrd(tmp_path / "a.seq.nrrd", np.moveaxis(FRAMES, 0, -1), *SPACE, *layout)
    assert_frames(read_sequence(path), [0, 0.04, 0.1])


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd", ".mha"])
def test_a_fourth_axis(tmp_path, extension):
    assert_frames(read_sequence(four_dimensional(tmp_path / f"a{extension}", 0.04)), [0, 0.04, 0.08])
    assert_frames(read_sequence(four_dimensional(tmp_path / f"b{extension}", 1.0)), None)


@pytest.mark.parametrize(("units", "times"), [(2 | 16, [0, 0.04, 0.08]), (2, None)], ids=["ms", "none"])
def test_nifti_time_units(tmp_path, units, times):
    path = four_dimensional(tmp_path / "a.nii", 40.0)
    data = bytearray(path.read_bytes())
    data[123] = units  # xyzt_units
    path.write_bytes(data)
    assert_frames(read_sequence(path), times)


def test_a_nrrd_axis_of_kind_time(tmp_path):
    assert_frames(read_sequence(slicer_sequence(tmp_path / "a.nrrd", kind="time")), [0, 0.04, 0.1])


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_time_axis_with_a_step_and_a_data_file_of_its_own(tmp_path, newline):
    layout = ("kinds: space space space time", f"space directions: {AXES} none", "spacings: nan nan nan 40")
    path = write_nrrd(tmp_path / "a.nhdr", FRAMES, *SPACE, *layout, 'units: "" "" "" "ms"', "data file: a b.raw")
    header, _, voxels = path.read_bytes().partition(b"\n\n")
    path.write_bytes((header + b"\n").replace(b"\n", newline))
    (tmp_path / "a b.raw").write_bytes(voxels)
    assert_frames(read_sequence(path), [0, 0.04, 0.08])


def test_a_time_axis_that_comes_first(tmp_path):
    layout = ("kinds: time space space space", "spacings: 0.04 0.5 0.6 0.7")
    sequence = read_sequence(write_nrrd(tmp_path / "a.nrrd", np.moveaxis(FRAMES, 0, -1), *layout))
    np.testing.assert_array_equal([frame.voxels for frame in sequence.frames], FRAMES)
    assert [*sequence.frames[0].spacing, *sequence.times] == pytest.approx([0.5, 0.6, 0.7, 0, 0.04, 0.08])


@pytest.mark.parametrize(
    ("space", "x", "y"), [("left-posterior", 1, 1), ("right-anterior", -1, -1), ("left-anterior", 1, -1)]
)
def test_a_space_that_includes_time(tmp_path, space, x, y):
    axes = f"space directions: ({0.5 * x},0,0,0) (0,{0.6 * y},0,0) (0,0,0.7,0) (0,0,0,0.04)"
    layout = (f"space: {space}-superior-time", "kinds: space space space time", f"space origin: ({x},{2 * y},3,0)")
    assert_frames(read_sequence(write_nrrd(tmp_path / "a.nrrd", FRAMES, *layout, axes)), [0, 0.04, 0.08])


def test_one_volume_of_a_sequence_must_be_chosen(tmp_path):
    path = slicer_sequence(tmp_path / "a.seq.nrrd")
    with pytest.raises(InputError, match=r"sequence of 3 volumes, .*; choose one, 0 to 2"):
        read_volume(path)
    for frame in (-1, 3):
        with pytest.raises(InputError, match=f"no frame {frame}"):
            read_volume(path, frame=frame)
    np.testing.assert_array_equal(read_volume(path, frame=2).voxels, FRAMES[2])


def test_a_real_recording(real_data):
    sequence = read_sequence(real_data / "echo/aortic-root-4d.nii.gz")
    assert [frame.voxels.shape for frame in sequence.frames] == [(67, 53, 62)] * 7
