import gc
from dataclasses import replace

import numpy as np
import pytest
import torch

import usreg
from benchmarks.looks import frames_of
from usreg.simulation import Scanner, mean_error_mm
from usreg.simulation.poses import motion
from usreg.simulation.procedure import Procedure


def test_a_procedure_with_a_jerk_and_lost_contact(procedure, heartbeat):
    tracker, last_good = usreg.Tracker(heartbeat), None
    for frame in procedure.frames(1.8):
        result = tracker.update(frame.volume)
        assert result.trusted == frame.in_contact, (frame.time, result.reason)
        assert (tracker.state == "lost") != frame.in_contact
        if frame.in_contact:
            assert mean_error_mm(heartbeat[0], result.moving_to_fixed, frame.moving_to_fixed) < 2
            last_good = result.moving_to_fixed
        assert np.array_equal(result.moving_to_fixed, last_good)


def test_one_volume_as_reference_does_not_read_the_beat_as_motion(procedure, heartbeat):
    tracker = usreg.Tracker(heartbeat[0])
    beat = replace(procedure, drift=0, jerks=(), no_contact=(), beats_per_minute=75).frames(3.2)
    results = [tracker.update(frame.volume) for frame in beat]
    assert max(mean_error_mm(heartbeat[0], r.moving_to_fixed, np.eye(4)) for r in results if r.trusted) < 1.5
    assert results[-1].trusted and results[-1].signs["frame"] == 0
    for frame in replace(procedure, jerks=(), no_contact=()).frames(1):  # the beat is learned, so the probe may drift
        result = tracker.update(frame.volume)
        assert result.trusted and tracker.state == "following", result.reason
        assert mean_error_mm(heartbeat[0], result.moving_to_fixed, frame.moving_to_fixed) < 2


def test_one_volume_as_reference_follows_every_frame_of_a_still_heart(procedure, heartbeat):
    tracker = usreg.Tracker(heartbeat[0])
    for frame in replace(procedure, no_contact=(), rate_hz=3).frames(1.7):
        still = procedure.scan(procedure.heart.at(0), frame.moving_to_fixed, seed=round(frame.time * 10))
        result = tracker.update(still)
        assert result.trusted, result.reason
        assert mean_error_mm(heartbeat[0], result.moving_to_fixed, frame.moving_to_fixed) < 0.7


def test_a_zoomed_view_is_tracked_unless_another_phase_fits_it_as_well(procedure, heartbeat):
    pose = motion(np.array([5.0, 0, 0]), np.zeros(3))

    def track(depth_mm, degrees):
        scanner = Scanner(depth_mm, degrees, degrees, near_mm=25, rays=(36, 36, 72))
        tracker, zoomed = usreg.Tracker(heartbeat), replace(procedure, scanner=scanner)
        return [tracker.update(zoomed.scan(procedure.heart.at(n / 4), pose, n)) for n in range(4)]

    for result in track(100, 65):
        assert result.trusted, result.reason
        assert mean_error_mm(heartbeat[0], result.moving_to_fixed, pose) < 1.5
    narrow = track(70, 40)
    assert not any(result.trusted for result in narrow)
    assert "phase-unclear" in {result.reason_code for result in narrow}


@pytest.mark.parametrize(("spoil", "cause"), [(lambda v: 0 * v, "empty"), (lambda v: v[30:33], "too thin")])
def test_a_frame_that_cannot_be_used_is_lost_and_tracking_goes_on(heartbeat, spoil, cause):
    tracker = usreg.Tracker(heartbeat)
    good = tracker.update(heartbeat[2])
    blank = tracker.update(replace(heartbeat[2], voxels=spoil(heartbeat[2].voxels)))
    assert not blank.trusted
    assert cause in blank.reason
    assert np.array_equal(blank.moving_to_fixed, good.moving_to_fixed)
    assert tracker.update(heartbeat[3]).trusted


def test_no_tensors_are_kept_from_frame_to_frame(heartbeat):
    def tensors_after(frames):
        for frame in frames:
            tracker.update(frame)
        gc.collect()
        return sum(type(thing) is torch.Tensor for thing in gc.get_objects())

    tracker = usreg.Tracker(heartbeat)
    assert tensors_after(heartbeat) == tensors_after(heartbeat * 2)


def test_frames_of_different_geometry_are_no_heartbeat(heartbeat):
    with pytest.raises(usreg.InputError, match="share their size and geometry"):
        usreg.Tracker([heartbeat[0], replace(heartbeat[1], voxels=heartbeat[1].voxels[1:])])


def test_a_real_loop_at_rest_and_moved(real_data):
    rng, loop = np.random.default_rng(0), frames_of("echo/aortic-root-4d")
    reference = [frame.look(np.eye(4), 64, rng) for frame in loop]
    tracker = usreg.Tracker(reference)
    for pose in (np.eye(4), motion(np.array([10.0, 5, -20]), np.array([3.0, 4, -2]), loop[0].centre)):
        for frame in loop:
            result = tracker.update(frame.look(pose, 64, rng))
            assert result.trusted, result.reason
            assert mean_error_mm(reference[0], result.moving_to_fixed, pose) < 1


def test_the_gain_and_the_sector_may_change_between_frames(heartbeat):
    tracker, frame = usreg.Tracker(heartbeat), heartbeat[2]
    shallow = frame.voxels.copy()
    shallow[-14:] = 0
    for voxels in (shallow, frame.voxels, frame.voxels // 4, frame.voxels / 255):
        result = tracker.update(replace(frame, voxels=voxels))
        assert result.trusted, result.reason
        assert mean_error_mm(frame, result.moving_to_fixed, np.eye(4)) < 0.5


def test_a_modest_fit_is_checked_against_the_mirror_image_before_it_is_followed(monkeypatch):
    monkeypatch.setattr("usreg.align.estimation.CLEAR_ODDS", np.inf)
    monkeypatch.setattr("usreg.trust.rules.CLEAR_ODDS", np.inf)
    beat = Procedure(1, 64, scanner=Scanner(rays=(40, 40, 80))).reference(5)
    tracker = usreg.Tracker(beat)
    first, second = tracker.update(beat[1]), tracker.update(beat[2])
    assert first.trusted and first.signs["mirror_margin"] > 0
    assert second.trusted and second.signs["mirror_margin"] == first.signs["mirror_margin"]
    assert mean_error_mm(beat[0], second.moving_to_fixed, np.eye(4)) < 0.2
    assert not tracker.update(beat[3].moved(np.diag([-1.0, 1, 1, 1]))).trusted
