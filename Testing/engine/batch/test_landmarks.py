import json

import numpy as np
import pytest

from Testing.engine.samples import rigid
from usreg import InputError
from usreg.batch.landmarks import Landmarks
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
    return Landmarks.read(*read_pairs(folder / "list.csv"))


@pytest.mark.parametrize(("labels", "order"), [("abc", (2, 0, 1)), ("xyz", (0, 1, 2)), (["", "", ""], (0, 1, 2))])
def test_points_are_paired_by_label_or_else_in_order(tmp_path, labels, order):
    np.testing.assert_allclose(read(tmp_path, "abc", labels, order).errors_mm(rigid()), 0, atol=1e-9)


@pytest.mark.parametrize(("labels", "other_labels"), [("abc", "bcd"), ("aab", "aba")])
def test_labels_that_leave_the_pairing_open_are_refused(tmp_path, labels, other_labels):
    with pytest.raises(InputError, match="name each landmark alike"):
        read(tmp_path, labels, other_labels, (0, 1, 2))
