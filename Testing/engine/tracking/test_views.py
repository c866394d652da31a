"""A map that grows as the probe moves on."""

from dataclasses import replace

import numpy as np
import pytest

import usreg
from benchmarks.tracking import error_mm
from usreg.simulation import Scanner
from usreg.simulation.poses import motion
from usreg.simulation.procedure import Stage
from usreg.tracking import volumes

LIMIT_MM = 3.08


@pytest.fixture(scope="module")
def pan(procedure):
    """The probe rests at 35°, and then at 70°, where it shares almost nothing with the reference."""
    stages = Stage(0, (0, -35, 0)), Stage(4, (0, -70, 0))
    still = replace(procedure, rate_hz=6, drift=0.3, jerks=(), no_contact=(), stages=stages)
    return list(still.frames(9))


def follow(tracker, heartbeat, frames):
    results = []
    for frame in frames:
        results.append((result := tracker.update(frame.image), tracker.state))
        assert not result.trusted or error_mm(heartbeat[0], frame, result.moving_to_fixed) < LIMIT_MM, frame.time
    return results


def test_a_pan_is_followed_beyond_the_reference_and_a_lost_tracker_searches_every_view(heartbeat, pan):
    tracker = usreg.Tracker(heartbeat)
    results = follow(tracker, heartbeat, pan)
    assert tracker.views == 3 and "learning" in {state for _, state in results}
    assert np.mean([result.trusted for result, _ in results]) > 0.8
    last, state = results[-1]
    assert last.trusted and state == "following" and last.expected_error_mm > last.signs["view_error_mm"] > 0.3

    back = tracker.update(heartbeat[3])
    assert back.trusted and "view_error_mm" not in back.signs
    assert abs(back.moving_to_fixed - np.eye(4)).max() < 0.2
    assert follow(tracker, heartbeat, pan[-1:])[0][0].trusted
    assert not usreg.Tracker(heartbeat).update(pan[-1].volume).trusted


def test_the_oldest_view_gives_way_but_never_the_reference(heartbeat, pan, monkeypatch):
    monkeypatch.setattr(volumes, "MOST_VIEWS", 2)
    tracker = usreg.Tracker(heartbeat)
    assert follow(tracker, heartbeat, pan)[-1][0].trusted
    assert tracker.views == 2
    assert "view_error_mm" not in tracker.update(heartbeat[0]).signs


def test_a_mask_keeps_the_tracker_to_its_region(heartbeat, pan):
    tracker = usreg.Tracker(heartbeat, mask=replace(heartbeat[0], voxels=np.ones_like(heartbeat[0].voxels)))
    assert {state for _, state in follow(tracker, heartbeat, pan[:22])} <= {"following", "lost"}
    assert tracker.views == 1


def test_one_volume_learns_no_beat_from_a_probe_that_keeps_moving(procedure, heartbeat):
    tracker = usreg.Tracker(heartbeat[0])
    for n in range(24):
        pose = motion(np.zeros(3), np.array([0.8 * n, 0, 0]))
        result = tracker.update(procedure.scan(procedure.heart.at(n / 7), pose, n))
        assert tracker.state != "following"
        assert not result.trusted or abs(result.moving_to_fixed - pose).max() < 2


def test_a_stronger_beat_than_the_reference_is_not_read_as_motion(procedure, heartbeat):
    result = usreg.Tracker(heartbeat).update(procedure.scan(procedure.heart.at(0.38, vigour=1.4), np.eye(4), 0))
    assert result.trusted, result.reason
    assert usreg.simulation.mean_error_mm(heartbeat[0], result.moving_to_fixed, np.eye(4)) < 1


def test_a_narrow_zoom_is_followed_in_a_view_that_is_cut_for_it(procedure, heartbeat):
    zoom = Stage(0, scanner=Scanner(80, 48, 48, near_mm=20, rays=(36, 36, 72)))
    frames = replace(procedure, drift=0.3, jerks=(), no_contact=(), stages=(zoom,)).frames(2.4)
    results = follow(usreg.Tracker(heartbeat), heartbeat, frames)
    assert np.mean([result.trusted for result, _ in results]) > 0.7
