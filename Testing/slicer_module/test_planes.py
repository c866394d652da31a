"""2D images and biplane views, outside Follow."""

from dataclasses import replace

import numpy as np
import pytest

import usreg
from Testing.engine.loops import biplane, heartbeat
from Testing.slicer_module.chests import Scene, chest, view
from Testing.slicer_module.places import FUSION_MM, relative, rigid, same_place
from Testing.slicer_module.scenes import add_sequence, add_transform, add_volume
from usreg.simulation import Scanner, mean_error_mm
from USVolumeRegistrationLib.panel.status import GOOD

TURN = rigid(60, (0, 0, 1), (0, 0, 0))


def stacked(first, second):
    return replace(first, voxels=np.concatenate([first.voxels, second.voxels]))


def test_fuse_uses_a_second_plane_once_it_is_turned_and_takes_it_along(host, panel):
    scene, ui = Scene(flat=True), panel.ui
    scanned = chest().view(np.linalg.inv(scene.pair.moving_to_fixed) @ TURN, Scanner(), True, 192, 1).fixed
    scene.choose(host, panel, secondPlane=(second := add_volume(scanned, "other")))
    ui.samePhaseBox.checked = True
    host.click(ui.fuseButton)
    assert "other: the second plane is parallel to the first" in ui.detailsLabel.text
    add_transform(TURN, second)
    host.click(ui.fuseButton)
    assert GOOD in ui.verdictLabel.styleSheet and "Used both planes" in ui.detailsLabel.text
    assert scene.error_mm() < FUSION_MM and same_place(relative(scene.fixed, second), TURN)
    assert "choose a 3D reference" in ui.hintLabel.text and not ui.followButton.enabled


def test_of_two_slices_in_one_volume_fuse_uses_the_first(logic):
    scene, image = Scene(flat=True), view(flat=True).fixed
    scene.fixed = add_volume(stacked(image, replace(image, voxels=image.voxels[:, ::-1])), "pair")
    assert logic.fuse(scene.fixed, scene.ct, esophagus=scene.esophagus, samePhase=True).trusted
    assert scene.error_mm() < FUSION_MM


@pytest.mark.parametrize("stored_as", ["two sequences", "two slices"])
def test_a_recording_is_tracked_with_both_planes(logic, stored_as, monkeypatch):
    frames, fixed, counts, update = biplane(), add_sequence(heartbeat(), "beat")[0], set(), usreg.Tracker.update
    monkeypatch.setattr(usreg.Tracker, "update", lambda self, images: counts.add(len(images)) or update(self, images))
    if stored_as == "two slices":
        moving, second = add_sequence([stacked(frame.volume, frame.second_plane) for frame in frames], "both")[0], None
    else:
        moving = add_sequence([frame.volume for frame in frames], "first")[0]
        second = add_sequence([frame.second_plane for frame in frames], "second")[0]
    last = logic.track(fixed, moving, secondPlane=second)[-1]
    assert (last.trusted, counts) == (True, {2})
    assert mean_error_mm(frames[-1].volume, *np.linalg.inv([last.moving_to_fixed, frames[-1].moving_to_fixed])) < 2
