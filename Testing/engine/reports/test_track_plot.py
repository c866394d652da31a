import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageColor

from usreg.reports.drawing import AMBER
from usreg.reports.track_plot import draw_plot, write_plot


def results(count, lost=()):
    return [
        SimpleNamespace(trusted=n not in lost, rotation_deg=n, shift_mm=2 * n, expected_error_mm=9 if n in lost else 2)
        for n in range(count)
    ]


def test_each_panel_plots_its_measure_and_a_lost_frame_has_no_expected_error():
    times = np.array([0.0, 0.1, 0.3, 0.4])
    _, rotation, shift, error = draw_plot(results(4, lost={2}), times).axes
    np.testing.assert_array_equal(rotation.lines[0].get_xydata().T, [times, [0, 1, np.nan, 3]])
    np.testing.assert_array_equal(
        [line.get_ydata() for line in shift.lines], [[0, 2, np.nan, 6], [np.nan, np.nan, 4, np.nan]]
    )
    np.testing.assert_array_equal([line.get_ydata() for line in error.lines], [[2, 2, np.nan, 2]])
    assert 2 < error.get_ylim()[1] < 3
    assert error.get_xlabel() == "Time, s"


@pytest.mark.parametrize("times", [None, np.array([0.0, 0.0, 1.0])])
def test_frames_are_counted_where_no_times_rise(times):
    axes = draw_plot(results(3), times).axes[-1]
    assert (axes.get_xlabel(), list(axes.lines[0].get_xdata())) == ("Frame", [0, 1, 2])


def test_one_lost_frame_in_thousands_shows_in_the_verdict(tmp_path):
    write_plot(results(5000, lost={3210}), None, tmp_path / "plot.png")
    with Image.open(tmp_path / "plot.png") as plot:
        top = np.asarray(plot.convert("RGB"))[: plot.height // 10]
    assert (top == ImageColor.getrgb(AMBER)).all(2).sum() > 10


CALLER = """
import pathlib, sys, types
from usreg.reports.track_plot import write_plot
assert "matplotlib" not in sys.modules

import matplotlib
before = dict(matplotlib.rcParams)
result = types.SimpleNamespace(trusted=True, rotation_deg=0, shift_mm=0, expected_error_mm=1)
write_plot([result], None, pathlib.Path("a.png"))
assert dict(matplotlib.rcParams) == before and matplotlib.get_backend() == "svg"
assert "matplotlib.pyplot" not in sys.modules
"""


def test_matplotlib_is_loaded_only_to_draw_and_the_callers_settings_stay(tmp_path):
    environment = os.environ | {"MPLBACKEND": "svg", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", CALLER], check=True, cwd=tmp_path, env=environment)
