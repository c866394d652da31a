import json

import numpy as np
import pytest

from Testing.engine.loops import heartbeat, write_loop
from usreg import Volume, read_volume
from usreg.cli import main
from usreg.files import write_volume
from usreg.scan.resample import resample
from usreg.simulation import mean_error_mm

LOOPS = ["beat.seq.nrrd", "turned.seq.nrrd"]


@pytest.fixture
def register(loops, capsys):
    """Run the command, check the motion against the truth, and give the frames that the outputs show."""

    def run(*arguments):
        assert main(["register", *arguments, "--resampled", "a.nrrd", "--json"]) == 0
        printed = json.loads(capsys.readouterr().out)
        found = np.array(printed["moving_to_fixed"])
        assert mean_error_mm(heartbeat()[0], found, loops[0].moving_to_fixed) < 2
        return found, printed["fixed_frames_shown"], printed["moving_frames_shown"]

    return run


def phase_gap(fixed_frames, moving_frames, loops):
    """In beats, between frames of beat.seq.nrrd and of turned.seq.nrrd."""
    fixed, moving = np.array(fixed_frames) / 8, np.array([loops[n].phase for n in moving_frames])
    return abs(np.angle(np.exp(2j * np.pi * fixed).sum() / np.exp(2j * np.pi * moving).sum())) / (2 * np.pi)


def test_two_loops_are_shown_at_like_phases(register, loops):
    assert phase_gap([0], [0], loops) > 0.25
    found, fixed, moving = register(*LOOPS, "--picture", "a.png")
    assert phase_gap(fixed, moving, loops) < 0.13
    shown = np.mean([resample(loops[n].volume.moved(found), heartbeat()[0]).voxels for n in moving], axis=0)
    np.testing.assert_allclose(read_volume("a.nrrd").voxels, shown, atol=1.5)


def test_one_volume_finds_its_phase_in_the_moving_loop(register, loops):
    write_volume(heartbeat()[3], "systole.nrrd")
    assert phase_gap([3], register("systole.nrrd", LOOPS[1])[2], loops) < 0.13


def test_named_frames_and_r_waves_are_paired_in_order(register, loops):
    diastole, systole = (min(range(8), key=lambda n: phase_gap([frame], [n], loops)) for frame in (0, 3))
    named = ["--moving-frames", f"{diastole},{systole}"]
    by_number = register(*LOOPS, "--fixed-frames", "0,3", *named)
    by_r_waves = register(*LOOPS, "--fixed-r-waves", "0.0,1.0", *named)
    assert by_number[1:] == by_r_waves[1:] == ([0], [diastole])
    assert mean_error_mm(heartbeat()[0], by_number[0], by_r_waves[0]) < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fixed-frames", "0,3", "--moving-frames", "1-3"], "2 fixed and 3 moving"),
        (["--fixed-frames", "0-999999999"], "no frame 999999999"),
        (["--fixed-frame", "0", "--fixed-r-waves", "0.0"], "not both"),
        (["--fixed-r-waves", "0,9"], "seconds with a point"),
        (["--fixed-r-waves", "120 980"], "do not cover an R wave"),
        (["--fixed-r-waves", "0.0", "--moving-frame", "2"], "turned.seq.nrrd: it is one volume"),
        (["--method", "thesis"], "name the frames"),
    ],
)
@pytest.mark.usefixtures("loops")
def test_frames_that_cannot_be_used(options, message, capfd):
    assert main(["register", *LOOPS, *options]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line


@pytest.mark.usefixtures("loops")
def test_a_blend_is_named(capsys):
    one, other = heartbeat()[1:3]
    write_loop("between.seq.nrrd", [Volume(one.voxels // 2 + other.voxels // 2, one.voxel_to_world)])
    assert main(["register", LOOPS[0], "between.seq.nrrd", "--picture", "a.png"]) == 0
    assert "fixed 1 blended with 2, moving 0\n" in capsys.readouterr().out
