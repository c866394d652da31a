import json

import numpy as np
import pytest

import usreg
from Testing.engine.samples import rigid
from usreg import InputError
from usreg.batch.pairs import read_pairs

POINTS = np.array([[10.0, 0, 5], [0, 20, -5], [-7, 3, 30]])
TWINS = (POINTS - rigid()[:3, 3]) @ rigid()[:3, :3]


def read(folder, labels, other_labels, order):
    """Markups in LPS for the fixed image, and fiducials in RAS, in `order`, for the moving one."""
    points = [{"label": name, "position": [-x, -y, z]} for name, (x, y, z) in zip(labels, POINTS, strict=True)]
    (folder / "a.mrk.json").write_text(json.dumps({"markups": [{"controlPoints": points}]}))
    rows = [f"{n},{','.join(map(str, TWINS[n]))},0,0,0,1,1,1,0,{other_labels[n]},," for n in order]
    (folder / "b.fcsv").write_text("\n".join(["# CoordinateSystem = RAS", *rows]))
    (folder / "list.csv").write_text("fixed,moving,fixed_landmarks,moving_landmarks\na,b,a.mrk.json,b.fcsv")
    return read_pairs(folder / "list.csv")[0].landmarks()


@pytest.mark.parametrize(("labels", "order"), [("abc", (2, 0, 1)), ("xyz", (0, 1, 2)), (["", "", ""], (0, 1, 2))])
def test_points_are_paired_by_label_or_else_in_order(tmp_path, labels, order):
    np.testing.assert_allclose(read(tmp_path, "abc", labels, order).errors_mm(rigid()), 0, atol=1e-9)


@pytest.mark.parametrize(("labels", "other_labels"), [("abc", "bcd"), ("aab", "aba")])
def test_labels_that_leave_the_pairing_open_are_refused(tmp_path, labels, other_labels):
    with pytest.raises(InputError, match="name each landmark alike"):
        read(tmp_path, labels, other_labels, (0, 1, 2))


@pytest.mark.parametrize("seed", range(5))
def test_three_pairs_give_the_motion_and_never_a_mirror(seed):
    points = np.random.default_rng(seed).uniform(-40, 40, (3, 3))
    found = usreg.Landmarks(points, (points - rigid()[:3, 3]) @ rigid()[:3, :3]).moving_to_fixed
    np.testing.assert_allclose(found, rigid(), atol=1e-6)


@pytest.mark.parametrize(
    ("fixed", "moving", "message"),
    [
        (POINTS[:2], TWINS[:2], "three or more"),
        (np.outer([0, 10, 30], [1, 1, 0]), TWINS, "one line"),
        (POINTS, 5 * TWINS, "check their order"),
        (POINTS, TWINS[:2], "same number"),
    ],
)
def test_landmarks_that_give_no_start_are_refused(fixed, moving, message):
    with pytest.raises(InputError, match=message):
        _ = usreg.Landmarks(fixed, moving).moving_to_fixed


def test_a_batch_row_can_start_from_its_landmarks(tmp_path):
    read(tmp_path, "abc", "abc", (0, 1, 2))
    (tmp_path / "list.csv").write_text(
        "us,ct,initial,fixed_landmarks,moving_landmarks\na,b,landmarks,a.mrk.json,b.fcsv"
    )
    np.testing.assert_allclose(read_pairs(tmp_path / "list.csv")[0].start(), rigid(), atol=1e-6)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("label,r,a,s,description", "{n},{0},{1},{2},mitral"),
        ("x;y;z;point", "{0};{1};{2};P{n}"),
        ("", "P{n} {0} {1} {2}"),
    ],
)
def test_the_rows_of_tables_are_paired_by_label(tmp_path, header, row):
    for name, points, order in ("a.csv", POINTS, (0, 1, 2)), ("b.csv", TWINS, (2, 0, 1)):
        (tmp_path / name).write_text("\n".join([header, *(row.format(*points[n], n=n) for n in order)]))
    assert usreg.Landmarks.read(tmp_path / "a.csv", tmp_path / "b.csv").errors_mm(rigid()).max() < 1e-6
