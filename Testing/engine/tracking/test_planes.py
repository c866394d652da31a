"""2D and biplane images, whose headers give no angle."""

from dataclasses import replace

import numpy as np
import pytest

import usreg
from benchmarks.tracking import error_mm
from usreg.simulation.artefacts import Artefacts
from usreg.simulation.poses import motion
from usreg.simulation.procedure import Air, Frame, Stage


@pytest.fixture
def tracker(heartbeat):
    return usreg.Tracker(heartbeat)


def shown(procedure, angle, pose=None, body=None):
    image, truth = procedure.plane(body or procedure.heart.at(0.2), np.eye(4) if pose is None else pose, angle, 0)
    return Frame(image, truth, 0, 0.2, True)


def assert_found(tracker, heartbeat, frame, within_mm=2.0):
    result = tracker.update(frame.image)
    assert result.trusted, (frame.time, result.reason)
    assert error_mm(heartbeat[0], frame, result.moving_to_fixed) < within_mm
    return result


def test_the_mode_and_the_angle_may_change_at_any_time(procedure, heartbeat, tracker):
    modes = {0: (), 0.5: (35,), 0.8: (130,), 1.1: (60, 150), 1.4: ()}
    stages = tuple(Stage(start, (3, -9, 0), angles) for start, angles in modes.items())
    errors = {}
    for frame in replace(procedure, jerks=(), no_contact=(), stages=stages).frames(1.5):
        if (result := tracker.update(frame.image)).trusted:
            errors[frame.time] = error_mm(heartbeat[0], frame, result.moving_to_fixed)
    assert len(errors) >= 13 and 1.4 in errors
    assert max(errors.values()) < 2


def test_any_header_will_do_and_a_flipped_image_too(procedure, heartbeat, tracker):
    frame, header = shown(procedure, 50), motion(np.array([40.0, -70, 10]), np.array([5.0, 80, -30]))
    moved = frame._replace(
        volume=frame.volume.moved(header), moving_to_fixed=frame.moving_to_fixed @ np.linalg.inv(header)
    )
    assert_found(tracker, heartbeat, moved)
    width, flip = frame.volume.voxels.shape[2], np.diag([-1.0, 1, -1, 1])
    flip[0, 3] = (width - 1) * frame.volume.spacing[0]
    flipped = replace(frame.volume, voxels=frame.volume.voxels[..., ::-1])
    assert_found(tracker, heartbeat, frame._replace(volume=flipped, moving_to_fixed=frame.moving_to_fixed @ flip))


def test_what_a_screen_shows_around_the_sector_is_left_out(procedure, heartbeat, tracker):
    frame = shown(procedure, 100)
    screen = np.pad(frame.volume.voxels, ((0, 0), (0, 40), (0, 50)))
    screen[0, -12:], screen[0, 10:100:6, -30:-8] = 90, 255
    for _ in range(2):
        assert_found(tracker, heartbeat, frame._replace(volume=replace(frame.volume, voxels=screen)))


def test_a_second_plane_that_does_not_fit_is_left_out(procedure, heartbeat, tracker):
    frame = shown(procedure, 100)
    both = assert_found(tracker, heartbeat, frame._replace(second_plane=shown(procedure, 0, body=Air()).volume))
    np.testing.assert_array_equal(both.moving_to_fixed, usreg.Tracker(heartbeat).update(frame.volume).moving_to_fixed)


def test_a_plane_that_cannot_be_found_is_lost_and_tracking_goes_on(procedure, heartbeat, tracker):
    frame = shown(procedure, 70)
    good, plane = assert_found(tracker, heartbeat, frame), frame.volume
    noise = np.random.default_rng(0).integers(1, 255, plane.voxels.shape, np.uint8)
    strangers = [shown(procedure, 70, body=replace(procedure, seed=seed).heart).volume for seed in range(10, 14)]
    spoiled = [replace(plane, voxels=voxels) for voxels in (0 * noise, noise, noise * (plane.voxels > 0), noise[:, :1])]
    far = shown(procedure, 70, motion(np.array([0, 85.0, 0]), np.zeros(3))).volume
    for image in (
        *strangers,
        *spoiled,
        far,
        shown(procedure, 70, body=Air()).volume,
        [],
        [plane] * 3,
        [plane, heartbeat[0]],
    ):
        result = tracker.update(image)
        assert not result.trusted and tracker.state == "lost"
        np.testing.assert_array_equal(result.moving_to_fixed, good.moving_to_fixed)
    assert_found(tracker, heartbeat, frame)


def test_a_plane_waits_for_the_heartbeat_if_the_reference_is_one_volume(procedure, heartbeat):
    assert usreg.Tracker(heartbeat[2]).update(shown(procedure, 70).volume).reason_code == "waiting-for-phase"


def test_arcs_in_a_shadow_do_not_hold_the_pose_where_the_view_was_recorded(procedure):
    """They stay with the probe, and this view is half lung."""
    ringing = replace(procedure, seed=8, scanner=replace(procedure.scanner, artefacts=Artefacts(834608148, 0, 0.75)))
    view = motion(np.array([0, 50.0, 0]), np.zeros(3))
    beat = [ringing.scan(ringing.heart.at(n / 6), view, n) for n in range(6)]
    tracker, errors = usreg.Tracker(beat), []
    for n in range(6):
        frame = shown(ringing, 90, view @ motion(np.array([0.5, 0.3, 0]) * n, np.array([0.3, -0.4, 0.5]) * n))
        frame = frame._replace(moving_to_fixed=np.linalg.solve(view, frame.moving_to_fixed))
        found = tracker._latest.locate([frame.volume])[1]  # trusted or not
        errors.append(error_mm(beat[0], frame, found.moving_to_fixed))
    assert max(errors) < 3
