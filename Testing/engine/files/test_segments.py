import numpy as np
import pytest

from Testing.engine.samples import write_nrrd
from usreg import InputError
from usreg.ct.esophagus import centre_line
from usreg.ct.points import read_points
from usreg.files import check_outputs
from usreg.scan.inputs import as_mask

HEART, AORTA, TUBE = PARTS = np.zeros((3, 20, 22, 24), bool)
HEART[2:18, 2:20, 2:14], AORTA[:, 3:6, 20:23], TUBE[:, 10, 13:15] = True, True, True
GRID = ("space: RAS", "space origin: (10,20,30)")
AXES = "(4,0,0) (0,4,0) (0,0,4)"


def segmentation(path, names=("Heart", "Aorta", "Esophagus")):
    """The esophagus overlaps the heart, so Slicer gives it a second layer."""
    layers = np.stack([HEART + 2 * AORTA, TUBE], -1).astype(np.uint8)
    keys = [
        f"Segment{n}_{field}:={value}"
        for n, (name, layer, label) in enumerate(zip(names, (0, 0, 1), (1, 2, 1), strict=True))
        for field, value in {"ID": f"Segment_{n}", "Name": name, "Layer": layer, "LabelValue": label}.items()
    ]
    return write_nrrd(path, layers, *GRID, "kinds: list domain domain domain", f"space directions: none {AXES}", *keys)


def label_map(path):
    return write_nrrd(path, np.where(TUBE, 5, HEART + 2 * AORTA).astype(np.uint8), *GRID, f"space directions: {AXES}")


@pytest.mark.parametrize(
    ("make", "name", "expected"),
    [
        (segmentation, "", PARTS.any(axis=0)),
        (segmentation, "#aorta", AORTA),
        (segmentation, "#Esophagus", TUBE),
        (label_map, "", PARTS.any(axis=0)),
        (label_map, "#5", TUBE),
    ],
)
def test_a_mask_is_the_union_or_the_segment_named(tmp_path, make, name, expected):
    np.testing.assert_array_equal(as_mask(f"{make(tmp_path / '#1.seg.nrrd')}{name}", "fixed").voxels, expected)


def test_the_esophagus_is_found_by_its_name_or_label(tmp_path):
    expected = np.argwhere(TUBE)[:, ::-1] * 4 + (10, 20, 30)
    np.testing.assert_allclose(read_points(segmentation(tmp_path / "a.seg.nrrd")), expected)
    with pytest.raises(InputError, match=r"more than an esophagus.*b\.nrrd#"):
        read_points(label_map(tmp_path / "b.nrrd"))
    np.testing.assert_allclose(read_points(tmp_path / "b.nrrd#5"), expected)


def test_python_takes_the_esophagus_as_a_file_or_a_mask(tmp_path):
    path = segmentation(tmp_path / "a.seg.nrrd")
    mask, line = as_mask(f"{path}#Esophagus", "esophagus"), centre_line(read_points(path)).points
    for given in path, str(path), mask, mask.to_sitk():
        np.testing.assert_allclose(centre_line(given).points, line)
    with pytest.raises(InputError, match="a mask of it alone"):
        centre_line(as_mask(path, "esophagus"))


def test_a_wrong_name_lists_the_right_ones_and_the_file_stays_an_input(tmp_path):
    path = segmentation(tmp_path / "a.seg.nrrd")
    with pytest.raises(InputError, match="no segment called Liver; its segments are Heart, Aorta, Esophagus"):
        as_mask(f"{path}#Liver", "fixed")
    with pytest.raises(InputError, match="it is an input"):
        check_outputs([path], [tmp_path / "a.seg.nrrd#Heart"])
