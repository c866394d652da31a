"""A map that grows as the probe moves on."""

from dataclasses import replace

import numpy as np
import pytest

import usreg
from benchmarks.tracking import error_mm
from usreg.scan.resample import resample
from usreg.scan.working_grid import Scan
from usreg.simulation import Scanner
from usreg.simulation.poses import motion
from usreg.simulation.procedure import Stage
from usreg.tracking import stepping_stones, volumes
from usreg.tracking.mean_beat import mean_beat
from usreg.tracking.new_view import smoothed
from usreg.tracking.phases import contraction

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
    assert back.trusted and back.signs["view_error_mm"] == 0
    assert abs(back.moving_to_fixed - np.eye(4)).max() < 0.2
    assert follow(tracker, heartbeat, pan[-1:])[0][0].trusted
    assert not usreg.Tracker(heartbeat).update(pan[-1].volume).trusted


def test_the_oldest_view_gives_way_but_never_the_reference(heartbeat, pan, monkeypatch):
    monkeypatch.setattr(volumes, "MOST_VIEWS", 2)
    tracker = usreg.Tracker(heartbeat)
    assert follow(tracker, heartbeat, pan)[-1][0].trusted
    assert tracker.views == 2
    assert tracker.update(heartbeat[0]).signs["view_error_mm"] == 0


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


def test_a_learned_heartbeat_keeps_the_phases_and_drops_what_changes_with_time():
    """A wall beats, and beside it a shadow deepens."""
    times, rng = np.arange(20), np.random.default_rng(0)
    shares = 0.5 - 0.5 * np.cos(times * 2 * np.pi / 5.3)
    frames = rng.normal(100, 4, (20, 16, 16, 16))
    frames[:, :, :, 1:4] += 60 * shares[:, None, None, None]
    frames[:, :, :, 12:15] -= 3 * times[:, None, None, None]
    scans = [Scan.of(usreg.Volume(frame.astype(np.uint8), np.eye(4))) for frame in frames]
    beat = mean_beat(scans, times, shares, np.gradient(shares) > 0)
    wall, plain, shadow = np.array([scan.volume.voxels[4:12, 4:12, [2, 8, 13]].mean((0, 1)) for scan in beat.scans]).T
    assert abs(100 * wall / plain - 100 - 60 * beat.shares).max() < 4
    assert np.ptp(100 * shadow / plain) < 6  # of 57 in the frames
    assert abs(shares[beat.likest] - beat.shares).max() < 0.15


def test_a_learned_heartbeat_keeps_the_rim_that_most_frames_show():
    times = np.arange(20)
    frames = np.full((20, 16, 16, 16), 100, np.uint8)
    frames[:6, :, :, :4], frames[6:, :, :, 12:] = 0, 0
    scans, shares = [Scan.of(usreg.Volume(frame, np.eye(4))) for frame in frames], np.sin(times) ** 2
    row = mean_beat(scans, times, shares, np.gradient(shares) > 0).scans[0].volume.voxels[8, 8]
    assert row[2] == pytest.approx(row[8], abs=2) and row[8] > 0 and row[13] == 0


def test_the_contraction_is_read_past_a_shadow_that_changes_more():
    rng, times = np.random.default_rng(0), np.arange(24)
    shares = 0.5 - 0.5 * np.cos(times * 2 * np.pi / 4.4)
    grids = np.stack([rng.normal(100, 3, (24, 8, 8, 8)), np.ones((24, 8, 8, 8))], 1)
    grids[:, 0, :2] += 20 * shares[:, None, None, None]
    grids[:, 0, 6:] += 20 * np.sin(times / 4)[:, None, None, None]
    assert np.corrcoef(contraction(grids, shares + rng.normal(0, 0.2, 24)), shares)[0, 1] > 0.95
    assert abs(np.corrcoef(contraction(grids), shares)[0, 1]) < 0.5


def test_a_draft_is_replaced_by_a_view_that_is_more_certain(procedure, heartbeat):
    resting = replace(procedure, rate_hz=5, drift=0.3, jerks=(), no_contact=(), stages=(Stage(0, (0, -35, 0)),))
    tracker = usreg.Tracker(heartbeat)
    results = follow(tracker, heartbeat, resting.frames(11))
    errors = [error for result, _ in results if (error := result.signs["view_error_mm"])]
    assert tracker.views == 2 and not tracker._latest.map.views[1].is_draft
    assert errors[-1] < 0.9 * errors[0] and results[-1][0].trusted


def test_smoothing_keeps_a_steady_pan_and_mends_a_doubtful_pose():
    numbers = np.array([0, 1, 2, 4, 5, 6, 9, 10])
    poses = np.array([motion(np.zeros(3), np.array([0.7 * n, 0, -n])) for n in numbers])
    swung, errors = poses.copy(), np.where(numbers == 5, 4.0, 1.0)
    swung[4, 1, 3] += 3
    np.testing.assert_allclose(smoothed(poses, numbers, errors), poses, atol=1e-9)
    assert abs(smoothed(swung, numbers, errors) - poses).max() < 0.3


def test_a_learned_view_leaves_out_arcs_in_a_shadow_and_a_catheter_but_not_a_valve():
    times, rng = np.arange(24), np.random.default_rng(0)
    shares = 0.5 - 0.5 * np.cos(times * 2 * np.pi / 4.4)
    frames = np.full((24, 32, 32, 64), 5.0)
    frames[..., :28], frames[..., 40::8] = 100, 70
    for frame, share, time in zip(frames, shares, times, strict=True):
        frame[:, :, 28 + round(4 * share) :][:, :8, :2] = 200
        frame[4:10, 16 + time // 3 : 20 + time // 3, 4:10] = 250
    scans = [
        Scan.of(usreg.Volume((frame * rng.gamma(50, 1 / 55, frame.shape)).clip(1, 255), np.eye(4))) for frame in frames
    ]
    beat = mean_beat(scans, times, shares, np.gradient(shares) > 0)
    kept = resample(beat.steady, scans[0].volume).voxels > 0
    assert kept[20:28, 4:28, 4:26].all() and kept[8:24, 2:6, 30:33].all()
    assert not kept[..., 42:].any() and not kept[6:8, 18:20, 6:8].any()


def test_volumes_from_the_way_to_a_view_make_its_pose_surer(procedure, heartbeat, monkeypatch):
    resting = replace(procedure, rate_hz=5, drift=0.3, jerks=(), no_contact=(), stages=(Stage(0, (0, -48, 0)),))
    frames, errors = list(resting.frames(11)), []
    for count in (stepping_stones.MOST_USED, 0):
        monkeypatch.setattr(stepping_stones, "MOST_USED", count)
        last = follow(tracker := usreg.Tracker(heartbeat), heartbeat, frames)[-1][0]
        assert last.trusted and tracker.views == 2 and error_mm(heartbeat[0], frames[-1], last.moving_to_fixed) < 1.5
        errors.append(last.signs["view_error_mm"])
    assert errors[0] < 0.95 * errors[1]
