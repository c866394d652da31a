from dataclasses import replace

import numpy as np
import pytest
import torch

import usreg
from usreg import InputError, Volume
from usreg.simulation import Heart, Pair, Scanner
from usreg.simulation.chest import Chest
from usreg.simulation.poses import motion

ELSEWHERE = motion(np.array([70.0, -40, 110]), np.array([300.0, -150, 700]))


def restored(volume):
    """The same image in space, stored with its axes in another order and one of them reversed."""
    reverse = np.diag([-1.0, 1, 1, 1])
    reverse[0, 3] = volume.voxels.shape[2] - 1
    return Volume(volume.voxels[..., ::-1].transpose(1, 2, 0), (volume.voxel_to_world @ reverse)[:, [2, 0, 1, 3]])


@pytest.mark.parametrize("view", ["volume_view", "image_view"])
def test_finds_the_pose_whatever_the_headers(view, chest, request):
    pair = request.getfixturevalue(view)
    header = motion(np.array([-100.0, 20, 50]), np.array([40.0, 90, -20]))
    us, ct = restored(pair.fixed).moved(header), restored(chest.ct).moved(ELSEWHERE)
    points = chest.esophagus[[2, 0, 3, 1]] @ ELSEWHERE[:3, :3].T + ELSEWHERE[:3, 3]
    result = usreg.locate(us, ct, esophagus=points, same_phase=view == "image_view")
    error = Pair(us, ct, header @ pair.moving_to_fixed @ np.linalg.inv(ELSEWHERE)).error_mm(result.moving_to_fixed)
    assert result.trusted
    assert error < min(2, result.expected_error_mm)


@pytest.mark.parametrize("view", ["volume_view", "image_view"])
def test_another_patient_is_not_trusted(view, stranger, request):
    us = request.getfixturevalue(view).fixed
    assert not usreg.locate(us, stranger.ct, esophagus=stranger.esophagus, same_phase=True).trusted


def test_refines_a_rough_placement_without_an_esophagus(chest, volume_view):
    rough = volume_view.moving_to_fixed @ motion(np.array([8.0, -10, 8]), np.array([6.0, 7, -5]), chest.heart)
    result = usreg.locate(volume_view.fixed, chest.ct, initial=rough)
    assert volume_view.error_mm(rough) > 10
    assert result.trusted
    assert volume_view.error_mm(result.moving_to_fixed) < 2
    assert result.similarity_after > result.similarity_before + 0.3


def test_a_gated_ct_is_used_at_the_phase_of_the_ultrasound():
    beat = [Chest.procedural(Heart(20).at(phase), spacing_mm=2.4) for phase in (0, 1 / 3, 2 / 3)]
    pair = beat[1].view(beat[1].probe(np.random.default_rng(3), flat=False), Scanner(), flat=False, size=80, seed=0)
    frames, line = [chest.ct for chest in beat], beat[0].esophagus
    chosen = usreg.locate(pair.fixed, frames, esophagus=line)
    assert chosen.trusted
    assert chosen.signs["ct_frame"] == 1
    assert pair.error_mm(chosen.moving_to_fixed) < 2
    assert pair.error_mm(usreg.locate(pair.fixed, frames, esophagus=line, phase=0.3).moving_to_fixed) < 2


@pytest.mark.parametrize("flat", [False, True])
def test_of_an_ultrasound_loop_the_frame_at_the_cts_phase_is_used(chest, flat):
    pose = chest.probe(np.random.default_rng(3), flat)
    beat = [replace(chest, body=Heart(20).at(phase)) for phase in (0.38, 0, 0.25)]
    pairs = [moment.view(pose, Scanner(), flat, 200 if flat else 64, 0) for moment in beat]
    result = usreg.locate([pair.fixed for pair in pairs], chest.ct, esophagus=chest.esophagus)
    assert (result.trusted, result.signs["us_frame"]) == (True, 1)
    assert pairs[1].error_mm(result.moving_to_fixed) < 2


def test_a_processor_without_bfloat16_finds_the_pose_too(chest, image_view, monkeypatch):
    for module in ("series", "search"):
        monkeypatch.setattr(f"usreg.ct.{module}.fast_dtype", lambda _: torch.float32)
    result = usreg.locate(image_view.fixed, chest.ct, esophagus=chest.esophagus, same_phase=True)
    assert result.trusted
    assert image_view.error_mm(result.moving_to_fixed) < 2


def test_speckle_alone_is_not_trusted(chest, volume_view):
    us = volume_view.fixed
    noise = np.random.default_rng(0).integers(1, 255, us.voxels.shape, np.uint8) * (us.voxels > 0)
    assert not usreg.locate(replace(us, voxels=noise), chest.ct, esophagus=chest.esophagus).trusted


def test_bad_input_says_what_is_wrong(chest, volume_view, slice_pair):
    us, ct, line = volume_view.fixed, chest.ct, chest.esophagus
    box = replace(us, voxels=np.random.default_rng(0).integers(1, 255, us.voxels.shape, np.uint8))
    cases = [
        ("two or more finite points", us, ct, {"esophagus": line[:1]}),
        ("the points span", us, ct, {"esophagus": line / 1000}),
        ("the esophagus is outside", us, ct, {"esophagus": line + 500}),
        ("puts the probe outside", us, ct, {"initial": ELSEWHERE}),
        ("looks like a CT", ct, us, {"esophagus": line}),
        ("Hounsfield", us, us, {"esophagus": line}),
        ("register_slice", us, slice_pair.moving, {"esophagus": line}),
        ("in millimetres", us.moved(np.diag([0.1, 0.1, 0.1, 1])), ct, {"esophagus": line}),
        ("no sector", box, ct, {"esophagus": line}),
        ("phase", us, [ct, ct], {"esophagus": line, "phase": 40}),
        ("share their size", [us, us.moved(ELSEWHERE)], ct, {"esophagus": line}),
        ("empty", us, [], {"esophagus": line}),
    ]
    for message, fixed, moving, options in cases:
        with pytest.raises(InputError, match=message):
            usreg.locate(fixed, moving, **options)
