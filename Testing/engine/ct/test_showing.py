"""What there is to look at and to use after `locate`."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor

import usreg
from usreg.cli import main
from usreg.ct.points import write_points
from usreg.files import write_transform, write_volume
from usreg.reports.drawing import YELLOW
from usreg.simulation import Scanner
from usreg.simulation.poses import motion

FAR = motion(np.array([0, 0, 30.0]), np.array([0, 0, 600.0]))


@pytest.fixture(scope="module")
def located(chest, volume_view):
    ct = chest.ct.moved(FAR)
    return ct, usreg.locate(volume_view.fixed, ct, initial=volume_view.moving_to_fixed @ np.linalg.inv(FAR))


def test_landmarks_give_the_start_and_the_error(chest, volume_view, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    in_ct = chest.heart + rng.uniform(-30, 30, (4, 3))
    in_us = (np.c_[in_ct, np.ones(4)] @ volume_view.moving_to_fixed.T)[:, :3] + rng.normal(0, 2, (4, 3))
    write_points(in_ct, Path("ct.mrk.json"))
    write_points(in_us, Path("us.mrk.json"))
    write_volume(chest.ct, "ct.nrrd")
    write_volume(volume_view.fixed, "us.nrrd")
    marks = "--us-landmarks us.mrk.json --ct-landmarks ct.mrk.json --initial landmarks"
    assert main(f"locate us.nrrd ct.nrrd {marks} --json --picture a.png --resampled on-us.nrrd".split()) == 0

    printed = json.loads(capsys.readouterr().out)
    assert volume_view.error_mm(np.array(printed["moving_to_fixed"])) < 2
    misplaced = usreg.Landmarks(in_us, in_ct).errors_mm(volume_view.moving_to_fixed).mean()
    assert printed["landmark_error_mm"] == pytest.approx(misplaced, abs=1)
    truly = usreg.resample(chest.ct, volume_view.fixed, volume_view.moving_to_fixed).voxels
    assert np.abs(usreg.read_volume("on-us.nrrd").voxels - truly)[volume_view.fixed.voxels > 0].mean() < 15
    with Image.open("a.png") as picture:
        assert picture.width > 1000


def test_the_contours_enclose_the_dark_chambers(volume_view, located):
    ct, result = located

    def echo_of_blood(shown):
        pixels = np.asarray(usreg.picture(volume_view.fixed, ct, shown))
        rows = np.flatnonzero((pixels[:, 20:380] == ImageColor.getrgb(YELLOW)).all(2).any(1))
        assert len(rows) > 100
        step = (len(pixels) - 80) // 2 - 10
        echo, scan = (pixels[top : top + step - 50, 20:380, 2].astype(float) for top in (50, 50 + step))
        return echo[(echo > 0) & (scan > 150)].mean() / echo[(echo > 0) & (scan < 110)].mean()

    slipped = replace(result, moving_to_fixed=motion(np.zeros(3), np.array([15.0, 0, 10])) @ result.moving_to_fixed)
    assert echo_of_blood(result) < 0.6 * min(1, echo_of_blood(slipped))


def test_a_biplane_view_shows_both_planes_from_every_interface(chest, image_view, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    turn = motion(np.array([0, 0, 60.0]), np.zeros(3))
    second = chest.view(np.linalg.inv(image_view.moving_to_fixed) @ turn, Scanner(), True, 200, 1).fixed.moved(turn)
    for name, volume in {"a": image_view.fixed, "b": second, "ct": chest.ct}.items():
        write_volume(volume, f"{name}.nrrd")
    write_transform(image_view.moving_to_fixed, "start.tfm")
    result = usreg.locate(["a.nrrd", "b.nrrd"], "ct.nrrd", initial="start.tfm", same_phase=True)
    both, alone = (np.asarray(usreg.picture(us, "ct.nrrd", result)) for us in (["a.nrrd", "b.nrrd"], "b.nrrd"))
    height = len(both) - len(alone) - 40
    lower, only = both[-height - 90 : -90, :, 2], alone[-height - 90 : -90, :, 2]
    assert height > 300 and np.corrcoef(lower.ravel(), only.ravel())[0, 1] > 0.9

    monkeypatch.setattr("usreg.ct.choices.locate", lambda us, *_, **__: result if len(us) == 2 else None)
    assert main(["locate", "a.nrrd", "ct.nrrd", "--second-plane", "b.nrrd", "--picture", "both.png"]) == 0
    with Image.open("both.png") as picture:
        np.testing.assert_array_equal(picture, both)
    Path("list.csv").write_text("us,ct,second plane\na.nrrd,ct.nrrd,b.nrrd")
    assert main(["batch", "list.csv", "-o", "out"]) == 0


def test_a_headers_offset_is_not_called_motion(located, simulated_pair):
    assert located[1].shift_mm > 500
    assert "Motion" not in located[1].summary()
    fixed, moving = simulated_pair.fixed, simulated_pair.moving
    assert "Motion" in (near := usreg.register(fixed, moving)).summary()
    assert "Motion" not in usreg.register(fixed, moving.moved(FAR)).summary()
    assert usreg.picture(fixed, moving, near).width > 1000


def test_a_notebook_shows_the_verdict_and_its_text_stays_text(located):
    page = replace(located[1], trusted=False, reason="<b>.nrrd")._repr_html_()
    assert "NOT TRUSTED" in page
    assert "&lt;b&gt;" in page
    assert "Expected error" in located[1]._repr_html_()
