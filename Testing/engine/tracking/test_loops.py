import numpy as np
import pytest

import usreg
from usreg.files import Sequence
from usreg.simulation import mean_error_mm
from usreg.simulation.poses import motion, probe_move

MOVE = probe_move(np.random.default_rng(0), 40, 9)


@pytest.fixture(scope="module")
def other_loop(procedure):
    """Five frames to the reference's eight, starting at end-systole, after the probe has moved."""
    return [procedure.scan(procedure.heart.at(0.38 + n / 5), MOVE, seed=n) for n in range(5)]


def test_loops_of_other_length_rate_and_start_give_one_motion_either_way(heartbeat, other_loop):
    forward, backward = usreg.register(heartbeat, other_loop), usreg.register(other_loop, heartbeat)
    assert forward.trusted
    assert forward.signs["frame_pairs"] >= 4
    assert mean_error_mm(heartbeat[0], forward.moving_to_fixed, MOVE) < 0.5
    assert mean_error_mm(heartbeat[0], np.linalg.inv(backward.moving_to_fixed), MOVE) < 0.5


def test_one_volume_finds_its_phase(heartbeat, other_loop):
    result = usreg.register(other_loop[0], heartbeat)
    assert result.signs["frame"] == pytest.approx(0.38 * 8, abs=0.6)
    assert mean_error_mm(heartbeat[0], np.linalg.inv(result.moving_to_fixed), MOVE) < 0.7


def test_frames_are_paired_as_the_user_says(heartbeat, other_loop):
    named = usreg.register(heartbeat, other_loop, frames=((0, 3), (3, 0)))
    assert mean_error_mm(heartbeat[0], named.moving_to_fixed, MOVE) < 0.5
    assert not usreg.register(heartbeat, other_loop, frames=([0], [0])).trusted
    with pytest.raises(usreg.InputError, match="moving: it has no frame 5"):
        usreg.register(heartbeat, other_loop, frames=([0], [5]))


def test_a_probe_that_moves_during_a_loop_is_rejected(heartbeat, other_loop):
    result = usreg.register(heartbeat, [*other_loop[:2], *heartbeat[5:]])
    assert not result.trusted
    assert "held still" in result.reason


@pytest.mark.parametrize("frames_in_view", [1, 5])
def test_a_probe_that_turns_away_during_the_shorter_loop_is_rejected(procedure, heartbeat, frames_in_view):
    away = motion(np.array([0, 75.0, 0]), np.zeros(3))
    poses = [np.eye(4) if n < frames_in_view else away for n in range(6)]
    loop = [procedure.scan(procedure.heart.at(n / 6), pose, n) for n, pose in enumerate(poses)]
    assert usreg.register(heartbeat, loop).reason_code == "probe-moved"


@pytest.mark.parametrize("slide_mm", [[0] * 5 + [8] * 5, range(14)], ids=["a slip", "a drift"])
def test_a_probe_that_moves_during_the_reference_is_rejected(procedure, other_loop, slide_mm):
    poses = [motion(np.zeros(3), np.array([mm, 0.0, 0])) for mm in slide_mm]
    reference = [procedure.scan(procedure.heart.at(n / 10), pose, n) for n, pose in enumerate(poses)]
    assert usreg.register(reference, other_loop).reason_code == "reference-moved"
    assert usreg.Tracker(reference).update(reference[0]).reason_code == "reference-moved"


@pytest.mark.parametrize("start", [0, 3, 6])
def test_phases_from_the_images(heartbeat, start):
    assert usreg.cardiac_phases(heartbeat[start:] + heartbeat[:start]) == (-start % 8, (3 - start) % 8)


def test_phases_from_r_waves(heartbeat):
    recording = Sequence(tuple(heartbeat), np.arange(8) * 0.11)
    assert usreg.cardiac_phases(recording, r_waves=[0.21, 1.09]) == (2, 5)
    with pytest.raises(usreg.InputError, match="in seconds on the same clock"):
        usreg.cardiac_phases(recording, r_waves=[210, 1090])
    with pytest.raises(usreg.InputError, match="no frame times"):
        usreg.cardiac_phases(heartbeat, r_waves=[0.2])
