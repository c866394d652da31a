"""Inputs that fit a CT well at a wrong pose: another phase, a wrong spacing, a turned plane, and loops that mislead."""

from dataclasses import replace

import numpy as np
import pytest

import usreg
from usreg.ct import beat, series
from usreg.simulation import Scanner
from usreg.simulation.poses import motion

SCANNER = Scanner(rays=(40, 42, 88))
BEAT = np.arange(6) / 6


def loop(chest, phases, flat=True, turn_deg=0, slide_mm=0):
    """Pairs, during which the probe slides steadily."""
    pose, slides = chest.probe(np.random.default_rng(3), flat, turn_deg=turn_deg), np.linspace(0, slide_mm, len(phases))
    poses = [pose @ motion(np.zeros(3), np.array([slide, 0, 0])) for slide in slides]
    size = 160 if flat else 64
    return [chest.at(phase).view(poses[n], SCANNER, flat, size, n) for n, phase in enumerate(phases)]


def locate(chest, pairs, **options):
    return usreg.locate([pair.fixed for pair in pairs], chest.ct, esophagus=chest.esophagus, **options)


def test_a_volume_shows_whether_it_has_contracted(chest):
    relaxed, contracted = (locate(chest, loop(chest, [phase], flat=False)) for phase in (0, 0.38))
    assert relaxed.trusted
    assert relaxed.signs["deformation_mm"] < contracted.signs["deformation_mm"]
    assert contracted.reason_code == "phase-unknown"
    assert "same_phase" in contracted.reason


def test_one_2d_image_needs_the_statement_and_a_phase_in_an_ungated_ct_is_none(chest, image_view):
    assert locate(chest, [image_view], phase=0).reason_code == "phase-unknown"
    result = locate(chest, [image_view], same_phase=True)
    assert result.trusted
    assert image_view.error_mm(result.moving_to_fixed) < 2


@pytest.mark.parametrize(("phase", "code"), [(0.97, "trusted"), (0.2, "phase-unknown")])
def test_a_phase_counts_only_if_the_gated_ct_has_a_frame_near_it(chest, stranger, image_view, phase, code):
    result = usreg.locate(image_view.fixed, [chest.ct, stranger.ct], esophagus=chest.esophagus, phase=phase)
    assert result.reason_code == code


def test_a_gated_ct_whose_frames_are_alike_rules_nothing_out(chest, image_view):
    assert usreg.locate(image_view.fixed, [chest.ct] * 3, esophagus=chest.esophagus).reason_code == "phase-unknown"


@pytest.mark.parametrize("scale", [0.9, 1.1])
@pytest.mark.parametrize("view", ["volume_view", "image_view", "slice_pair"])
def test_a_wrong_spacing_is_measured_and_rejected(chest, view, scale, request):
    pair = request.getfixturevalue(view)
    us = pair.fixed.moved(np.diag([scale, scale, scale, 1]))
    if view == "slice_pair":
        result = usreg.register_slice(us, pair.moving, same_phase=True)
    else:
        result = usreg.locate(us, chest.ct, esophagus=chest.esophagus, same_phase=True)
    assert result.reason_code == "wrong-scale"
    assert result.signs["scale"] == pytest.approx(1 / scale, abs=0.03)


def test_a_speed_of_sound_that_is_a_little_off_is_trusted(chest, volume_view):
    header = np.diag([1.025, 1.025, 1.025, 1])
    pair = replace(
        volume_view, fixed=volume_view.fixed.moved(header), moving_to_fixed=header @ volume_view.moving_to_fixed
    )
    result = locate(chest, [pair])
    assert result.trusted
    assert pair.error_mm(result.moving_to_fixed) < 2.5


def test_a_loop_in_a_turned_plane_is_found_and_sorts_the_ct_once(chest, monkeypatch):
    sorted_cts, materials = [], series.Materials
    monkeypatch.setattr(series, "Materials", lambda *arguments: sorted_cts.append(1) or materials(*arguments))
    pairs = loop(chest, BEAT, turn_deg=110)
    result = locate(chest, pairs)
    assert (result.trusted, result.signs["us_frame"], len(sorted_cts)) == (True, 0, 1)
    assert pairs[0].error_mm(result.moving_to_fixed) < 2


def test_a_placement_with_the_wrong_multiplane_angle_is_put_right(chest, image_view):
    rough = motion(np.array([0, 0, 80.0]), np.zeros(3)) @ image_view.moving_to_fixed
    result = usreg.locate(image_view.fixed, chest.ct, initial=rough, same_phase=True)
    assert result.trusted
    assert image_view.error_mm(result.moving_to_fixed) < 2


@pytest.mark.parametrize("phases", [[0.38] * 4, [0.2, 0.26, 0.32, 0.38]], ids=["alike", "part"])
def test_a_loop_without_the_cts_phase_is_rejected(chest, phases):
    result = locate(chest, loop(chest, phases))
    assert not result.trusted
    assert result.signs["comeback"] < 0.1


@pytest.mark.parametrize("flat", [False, True])
def test_a_probe_that_slid_during_the_loop_is_noticed(chest, flat):
    result = locate(chest, loop(chest, BEAT, flat, slide_mm=12))
    assert result.reason_code == "probe-moved-in-ct"
    assert result.signs["drift_mm"] == pytest.approx(12, abs=4)


def test_a_slice_takes_a_loop_in_place_of_the_statement(chest):
    pairs = [chest.at(phase + 0.5).slice_pair(np.random.default_rng(2), Scanner()) for phase in BEAT]
    assert usreg.register_slice(pairs[3].fixed, pairs[3].moving).reason_code == "phase-unknown"
    result = usreg.register_slice([pair.fixed for pair in pairs], pairs[0].moving)
    assert (result.trusted, result.signs["us_frame"]) == (True, 3)
    assert pairs[3].error_mm(result.moving_to_fixed) < 1.1


def test_a_drift_is_told_from_the_swing_of_the_beat():
    times = np.linspace(0, 1, 10)
    misfits = 0.4 * np.sin(np.pi * (times + 0.3)) ** 2
    swing = np.outer(misfits, [0, 20, 0])
    assert beat.drift_mm(times, swing, misfits) < 0.2
    assert beat.drift_mm(times, swing + np.outer(times, [6, 8, 0]), misfits) == pytest.approx(10, abs=0.2)


def test_only_a_frame_that_fits_as_well_at_another_pose_spreads_the_result():
    places = np.array([[0.0, 0], [6, 0]])
    assert beat.spread_mm(places, np.array([0.5, 0.5])) == pytest.approx(6 / 2**0.5)
    assert beat.spread_mm(places, np.array([0.5, 0.3])) < 0.1


def test_a_ct_that_is_nan_over_the_heart_does_not_cover_it(chest, volume_view):
    voxels = chest.ct.voxels.astype(np.float32)
    voxels[len(voxels) // 3 :] = np.nan
    result = usreg.locate(volume_view.fixed, replace(chest.ct, voxels=voxels), initial=volume_view.moving_to_fixed)
    assert result.reason_code == "outside-ct"
