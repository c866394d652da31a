import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from Testing.engine.samples import affines, speckle, write_nrrd
from usreg import InputError, read_sequence, read_volume
from usreg.files.itk_bridge import affine_from_image

FRAMES = np.stack([speckle(seed=seed) for seed in range(3)])
AFFINE = np.array([[-0.5, 0, 0, -1], [0, -0.6, 0, -2], [0, 0, 0.7, 3], [0, 0, 0, 1]])


def vectors(matrix):
    return [f"({','.join(map(str, column))})" for column in np.transpose(matrix).tolist()]


@given(affines, st.sampled_from(["RAS", "left-posterior-superior", "scanner-xyz"]))
def test_a_volume_lies_where_itk_puts_it(tmp_path_factory, affine, space):
    *axes, origin = vectors(affine[:3])
    fields = (f"space: {space}", f"space directions: {' '.join(axes)}", f"space origin: {origin}")
    path = write_nrrd(tmp_path_factory.mktemp("nrrd") / "100%d 1 2 3.nrrd", FRAMES[0], *fields)
    np.testing.assert_allclose(read_volume(path).voxel_to_world, affine_from_image(sitk.ReadImage(path)), atol=1e-6)


def test_a_left_handed_space(tmp_path):
    fields = ("space: LAS", "space directions: (0.5,0,0) (0,-0.6,0) (0,0,0.7)", "space origin: (1,-2,3)")
    np.testing.assert_allclose(read_volume(write_nrrd(tmp_path / "a.nrrd", FRAMES[0], *fields)).voxel_to_world, AFFINE)


@pytest.mark.parametrize("centres", ["cell cell cell", "node node node"])
def test_a_volume_with_no_space_lies_where_itk_puts_it(tmp_path, centres):
    path = write_nrrd(
        tmp_path / "a.nrrd", FRAMES[0], "spacings: 0.5 0.6 0.7", "axis mins: 1 2 3", f"centers: {centres}"
    )
    np.testing.assert_allclose(read_volume(path).voxel_to_world, affine_from_image(sitk.ReadImage(path)))


@given(st.permutations(range(5)), st.booleans(), st.sampled_from([("m", 1e3), ("cm", 10), ("µm", 1e-3), ("mm", 1)]))
def test_colour_and_frames_may_lie_along_any_axis_and_lengths_be_in_any_unit(tmp_path_factory, order, rgb, unit):
    """Axes 0 to 4 are colour, i, j, k and frames. Those of space keep their order."""
    space = iter((1, 2, 3))
    order = [axis if axis in (0, 4) else next(space) for axis in order if rgb or axis]
    values = np.stack([FRAMES.T] * 3) if rgb else FRAMES.T
    *axes, origin = vectors(AFFINE[:3] / unit[1])

    def row(*entries):
        return " ".join(entries[axis] for axis in order)

    fields = (
        *("space: RAS", f"space origin: {origin}", f"space directions: {row('none', *axes, 'none')}"),
        f"kinds: {row('RGB-color', 'domain', 'domain', 'domain', 'list')}",
        "units: " + row(*['""'] * 4, '"ms"'),
        "space units:" + f' "{unit[0]}"' * 3,
        "axis 3 index values:=0 40 100",
    )
    values = values.transpose([axis - (not rgb) for axis in order]).T
    sequence = read_sequence(write_nrrd(tmp_path_factory.mktemp("nrrd") / "a.seq.nrrd", values, *fields))
    np.testing.assert_array_equal([frame.voxels for frame in sequence.frames], FRAMES)
    np.testing.assert_allclose(sequence.frames[0].voxel_to_world, AFFINE)
    assert sequence.times == pytest.approx([0, 0.04, 0.1])


@pytest.mark.parametrize("first", [False, True])
def test_a_sequence_with_no_kinds(tmp_path, first):
    *axes, origin = vectors(AFFINE[:3])
    directions = " ".join(["none", *axes] if first else [*axes, "none"])
    fields = ("space: RAS", f"space origin: {origin}", f"space directions: {directions}")
    sequence = read_sequence(write_nrrd(tmp_path / "a.nrrd", np.moveaxis(FRAMES, 0, -1) if first else FRAMES, *fields))
    np.testing.assert_array_equal([frame.voxels for frame in sequence.frames], FRAMES)


def test_the_units_of_spacings(tmp_path):
    fields = ("spacings: 0.05 0.06 0.07", 'units: "cm" "cm" "cm"')
    assert read_volume(write_nrrd(tmp_path / "a.nrrd", FRAMES[0], *fields)).spacing == pytest.approx([0.5, 0.6, 0.7])
    with pytest.raises(InputError, match=r"unit of length is 'pixel'.*--spacing"):
        read_volume(write_nrrd(tmp_path / "a.nrrd", FRAMES[0], fields[0], fields[1].replace("cm", "pixel")))


@pytest.mark.parametrize("files", ["k%02d.raw 0 19 1", "LIST\n" + "\n".join(f"k{k:02}.raw" for k in range(20))])
def test_a_data_file_for_each_slice(tmp_path, files):
    for k, voxels in enumerate(FRAMES[0]):
        voxels.tofile(tmp_path / f"k{k:02}.raw")
    path = write_nrrd(tmp_path / "a.nhdr", FRAMES[0], "spacings: 1 1 1", f"data file: {files}")
    path.write_bytes(path.read_bytes().partition(b"\n\n")[0] + b"\n")
    np.testing.assert_array_equal(read_volume(path).voxels, FRAMES[0])
