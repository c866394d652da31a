import json
from dataclasses import replace

import numpy as np
import pytest

from usreg import InputError, Volume
from usreg.ct.esophagus import centre_line
from usreg.ct.points import read_points, write_points
from usreg.scan.echoes import as_echo
from usreg.scan.probe import find_probe


def assert_probe_at_origin(volume):
    frame = find_probe(as_echo(volume)).to_world
    assert np.linalg.norm(frame[:3, 3]) < 3
    assert np.degrees(np.arccos(frame[2, 2])) < 3


@pytest.mark.parametrize("view", ["volume_view", "image_view"])
def test_the_apex_is_found_even_if_it_is_cropped_away(view, request):
    us = request.getfixturevalue(view).fixed
    assert_probe_at_origin(us)
    axis = int(len(us.voxels) == 1)
    cut = us.voxels.shape[axis] // 6
    affine = us.voxel_to_world.copy()
    affine[:, 3] += cut * affine[:, 2 - axis]
    assert_probe_at_origin(Volume(np.delete(us.voxels, np.s_[:cut], axis), affine))


def test_the_apex_of_a_cone_with_black_blood(volume_view):
    us = volume_view.fixed
    k, j, i = np.indices(us.voxels.shape).reshape(3, -1)
    x, y, z, _ = (us.voxel_to_world @ [i, j, k, np.ones_like(i)]).reshape(4, *us.voxels.shape)
    assert_probe_at_origin(replace(us, voxels=us.voxels * (np.hypot(x, y) < 0.65 * z) * (us.voxels > 12)))


def test_a_segments_voxels_give_its_centre_line():
    z, y, x = np.mgrid[0:80, -10:11, -10:31].reshape(3, -1)
    line = centre_line(np.c_[x, y, z][np.hypot(x - z / 4, y) < 7])
    assert np.hypot(line.points[:, 0] - line.points[:, 2] / 4, line.points[:, 1])[3:-3].max() < 1
    assert np.ptp(line.points[:, 2]) > 70


def test_every_file_of_points_is_read_as_ras(tmp_path):
    ras = np.array([[1.0, 2, 3], [-4, 5, 60]])
    lps = [{"position": [-1, -2, 3]}, {"position": [4, -5, 60]}, {"position": [0, 0, 0], "positionStatus": "undefined"}]
    texts = {
        "lps.mrk.json": json.dumps({"markups": [{"coordinateSystem": "LPS", "controlPoints": lps}]}),
        "lps.fcsv": "# CoordinateSystem = LPS\n1,-1,-2,3,0,0,0,1\n2,4,-5,60,0,0,0,1\n",
        "table.csv": 'label,l,p,s,defined\n"top, left",-1,-2,3,1\nb,4,-5,60,1\n',
        "excel.csv": "X;Y;Z\r\n1,0;2;3\r\n-4;5;60\r\n;;\r\n",
        "rows.csv": "1, 2, 3\n-4 5 60\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    write_points(ras, tmp_path / "own.mrk.json")
    for name in (*texts, "own.mrk.json"):
        np.testing.assert_array_equal(read_points(tmp_path / name), ras)


@pytest.mark.parametrize(
    ("name", "text"), [("a.json", "[]"), ("a.json", "{"), ("a.txt", "1 2\n3 4"), ("a.txt", "x y z")]
)
def test_a_bad_file_of_points_is_refused(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="expected Slicer markups"):
        read_points(tmp_path / name)
