from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from usreg import InputError
from usreg.ct.points import read_points
from usreg.files.choices import Choice

HEADERS = {
    "": 1,
    "x,y,z": 1,
    "R,A,S": 1,
    "l,p,s": (-1, -1, 1),
    "X (cm),Y (cm),Z (cm)": 10,
    "x_lps,y_lps,z_lps": (-1, -1, 1),
}
POINTS = st.lists(st.tuples(*[st.integers(-9999, 9999).map(lambda n: n / 10)] * 3), min_size=2, max_size=4)


@given(POINTS, st.sampled_from(sorted(HEADERS)), st.sampled_from(",;\t"), st.tuples(*[st.booleans()] * 6))
def test_every_way_of_saving_gives_the_same_points(tmp_path_factory, points, header, delimiter, habits):
    quoted, commas, trailing, title, gaps, labels = habits
    rows = [[str(x).replace(".", "," if commas and (quoted or delimiter != ",") else ".") for x in p] for p in points]
    rows = [[f"F-{n}"] * labels + row for n, row in enumerate([header.split(",")] * bool(header) + rows)]
    rows = [["Esophagus, drawn in 2024"]] * (title and (quoted or delimiter != ",")) + rows
    lines = [delimiter.join([f'"{cell}"' if quoted else cell for cell in row] + [""] * trailing) for row in rows]
    path = tmp_path_factory.mktemp("points") / "a.csv"
    path.write_text((f"\r\n{delimiter * 2}\r\n" if gaps else "\n").join(lines), "utf-8-sig", newline="")
    np.testing.assert_allclose(read_points(path), np.multiply(points, HEADERS[header]))


@pytest.mark.parametrize("header", ["", "x,y,z\n", "# a comment\n"])
@pytest.mark.parametrize(
    "row", ["#N/A,2,3", "#REF!,#REF!,#REF!", "NA,NA,NA", "1,,3", "1,2", "1,two,3", '"1,234",2.5,3']
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_broken_row_is_named_and_never_dropped(tmp_path, header, row, place):
    rows = ["1,2,3", "4,5,6"]
    rows.insert(place, row)
    (tmp_path / "a.csv").write_text(header + "\n".join(rows))
    with pytest.raises(InputError, match=f"line {place + 1 + bool(header)}: expected three numbers"):
        read_points(tmp_path / "a.csv")


def test_a_row_of_totals_is_no_point(tmp_path):
    (tmp_path / "a.csv").write_text("label,r,a,s\nF-1,1,2,3\nF-2,4,5,6\nTotal,5,7,9\n")
    assert read_points(tmp_path / "a.csv").tolist() == [[1, 2, 3], [4, 5, 6]]


def test_columns_of_unknown_meaning_are_not_guessed(tmp_path):
    (tmp_path / "a.csv").write_text("slice,row,column\n1,2,3\n4,5,6\n")
    with pytest.raises(InputError, match="line 1: call the columns"):
        read_points(tmp_path / "a.csv")


@pytest.mark.parametrize(("text", "times"), [("0.1,0.95", [0.1, 0.95]), ("0,1 0,95", [0.1, 0.95]), ("0 1", [0, 1])])
def test_typed_numbers_may_have_decimal_commas(text, times):
    assert Choice(Path("a"), r_waves=text).r_wave_times() == times
