import csv
import re
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image, ImageColor

from Testing.engine.loops import biplane, heartbeat, live, write_loop
from usreg import Volume, read_sequence
from usreg.cli import main
from usreg.reports.drawing import AMBER
from usreg.scan.resample import resample
from usreg.simulation import mean_error_mm

pytestmark = pytest.mark.usefixtures("loops")


def table():
    with Path("out/track.csv").open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def matrix(row):
    return np.array([*([float(row[f"m{r}{c}"]) for c in range(4)] for r in range(3)), [0, 0, 0, 1]])


def amber_share():
    """Of the plot's verdict strip, which is its topmost row that is coloured across."""
    with Image.open("out/track.png") as plot:
        pixels = np.asarray(plot.convert("RGB"), dtype=int)
    coloured = np.ptp(pixels, axis=2) > 100
    strip = np.flatnonzero(coloured.mean(1) > 0.85)[2]
    return (pixels[strip, coloured[strip]] == ImageColor.getrgb(AMBER)).all(1).mean()


def test_a_procedure_with_lost_contact_and_a_jerk(capsys):
    frames, grid = live()[2:10], heartbeat()[0]
    write_loop("live.seq.nrrd", [frame.volume for frame in frames])
    assert main(["track", "beat.seq.nrrd", "live.seq.nrrd", "-o", "out", "--stabilised"]) == 3
    printed, rows, stabilised = capsys.readouterr(), table(), read_sequence("out/stabilised.seq.nrrd")
    assert "7 of 8 frames" in printed.out
    assert "8/8" in printed.err
    assert [row["status"] == "trusted" for row in rows] == [frame.in_contact for frame in frames]
    assert [float(row["time_s"]) for row in rows] == list(stabilised.times) == list(np.arange(8) / 8)
    assert amber_share() == pytest.approx(1 / 8, abs=0.01)

    np.testing.assert_array_equal(matrix(rows[2]), matrix(rows[1]))
    assert (rows[2]["expected_error_mm"], stabilised.frames[2].voxels.any()) == ("", False)
    for row, frame, steady in zip(rows, frames, stabilised.frames, strict=True):
        if frame.in_contact:
            assert mean_error_mm(grid, matrix(row), frame.moving_to_fixed) < 2
            np.testing.assert_allclose(steady.voxel_to_world, grid.voxel_to_world, atol=1e-9)
            expected = resample(frame.volume.moved(matrix(row)), grid).voxels
            assert np.abs(steady.voxels - expected.astype(float)).mean() < 0.01


def test_the_heartbeat_is_chosen_from_a_longer_file(loops):
    blank = Volume(np.zeros_like(loops[0].volume.voxels), loops[0].volume.voxel_to_world)
    write_loop("long.seq.nrrd", [blank, blank, *heartbeat(), loops[0].volume])
    write_loop("two.seq.nrrd", [heartbeat()[3], heartbeat()[6]])
    assert main(["track", "long.seq.nrrd", "two.seq.nrrd", "-o", "out", "--reference-frames", "2-9"]) == 0
    assert [float(row["reference_frame"]) for row in table()] == [5, 8]
    assert max(mean_error_mm(heartbeat()[0], matrix(row), np.eye(4)) for row in table()) < 0.2
    assert amber_share() == 0
    assert not Path("out/stabilised.seq.nrrd").exists()


def test_one_frame_that_is_lost(capsys):
    write_loop("air.seq.nrrd", [live()[4].volume])
    assert main(["track", "beat.seq.nrrd", "air.seq.nrrd", "-o", "out", "--reference-frames", "0"]) == 3
    assert "0 of 1 frames" in capsys.readouterr().out
    assert amber_share() > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["stabilised.seq.nrrd", "-o", ".", "--stabilised"], "stabilised.seq.nrrd: it is an input"),
        (["turned.seq.nrrd", "-o", "beat.seq.nrrd"], "it is a file"),
        (["turned.seq.nrrd", "-o", "out", "--reference-frames", "0-8"], "no frame 8; its frames are 0 to 7"),
        (["turned.seq.nrrd", "-o", "out", "--reference-frames", "5-2"], "whole numbers"),
        (["turned.seq.nrrd", "-o", "out", "--mask", "absent.nrrd"], "absent.nrrd: cannot be read"),
        (["absent.nrrd", "-o", "out"], "absent.nrrd: cannot be read"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(tmp_path, options, message, capfd):
    write_loop("stabilised.seq.nrrd", heartbeat()[:2])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["track", "beat.seq.nrrd", *options]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("fault", [KeyboardInterrupt, MemoryError])
def test_the_outputs_are_always_those_of_one_run(monkeypatch, fault):
    write_loop("two.seq.nrrd", heartbeat()[:2])
    write_loop("three.seq.nrrd", heartbeat()[:3])
    assert main(["track", "beat.seq.nrrd", "two.seq.nrrd", "-o", "out", "--stabilised"]) == 0
    monkeypatch.setattr("usreg.reports.track.resample", Mock(side_effect=fault))
    status = main(["track", "beat.seq.nrrd", "three.seq.nrrd", "-o", "out", "--stabilised"])
    (volumes,) = Path("out").glob("*.nrrd")
    expected = (2, 3, "earlier-stabilised.seq.nrrd") if fault is MemoryError else (130, 2, "stabilised.seq.nrrd")
    assert (status, len(table()), volumes.name) == expected
    assert len(read_sequence(volumes).frames) == 2
    assert not list(Path("out").glob(".*"))


def test_clips_in_3d_2d_and_biplane_are_followed_in_turn(capsys):
    frames = [*live()[:2], *biplane()]
    write_loop("3d.seq.nrrd", [frame.volume for frame in frames[:2]])
    write_loop("2d.seq.nrrd", [frame.volume for frame in frames[2:4]])
    write_loop("first.seq.nrrd", [frame.volume for frame in frames[4:]])
    write_loop("second.seq.nrrd", [frame.second_plane for frame in frames[4:]])
    words = ["track", "beat.seq.nrrd", "3d.seq.nrrd", "2d.seq.nrrd", "first.seq.nrrd", "-o", "out", "--second-plane"]
    assert main([*words, "second.seq.nrrd", "--stabilised"]) == 0
    for row, frame in zip(table(), frames, strict=True):
        assert mean_error_mm(frame.volume, np.linalg.inv(matrix(row)), np.linalg.inv(frame.moving_to_fixed)) < 2
    plane = read_sequence("out/stabilised.seq.nrrd").frames[2].voxels
    both = (plane > 0) & (heartbeat()[0].voxels > 0)
    assert 1000 < both.sum() < 6000 and np.corrcoef(plane[both], heartbeat()[0].voxels[both])[0, 1] > 0.5
    assert main([*words, "2d.seq.nrrd"]) == 2
    assert "same number of 2D images" in capsys.readouterr().err


def test_a_file_that_is_named_twice_is_read_once(monkeypatch):
    monkeypatch.setattr("usreg.files.choices.read_sequence", read := Mock(wraps=read_sequence))
    assert main(["track", "beat.seq.nrrd", "beat.seq.nrrd", "--reference-frames", "0-7", "-o", "out"]) == 0
    assert (read.call_count, len(table())) == (1, 8)


@pytest.mark.parametrize(
    "words", ["track beat.seq.nrrd far.seq.nrrd -o out", "stitch beat.seq.nrrd far.seq.nrrd -o a.nrrd"]
)
def test_a_headers_offset_is_not_printed_as_motion(words, capsys):
    write_loop("far.seq.nrrd", [frame.moved(np.eye(4) + 600 * np.eye(4, k=3)) for frame in heartbeat()])
    assert main(words.split()) == 0
    assert not re.search(r"\d{3}\.\d mm", capsys.readouterr().out)
