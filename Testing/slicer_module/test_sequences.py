"""A proxy volume stands for its whole sequence, and the result plays along with it."""

import numpy as np
import pytest
import slicer
from slicer import util

import usreg
from Testing.slicer_module.children import voxel_files
from Testing.slicer_module.places import TOLERANCE_MM, A, B, relative, same_place, snapshot, to_world
from Testing.slicer_module.scenes import add, add_roi, add_sequence, add_transform, add_volume
from usreg.simulation import mean_error_mm
from USVolumeRegistrationLib.panel.parameters import CHOICES


def choose_frames(host, panel, side, value):
    host.qapp.processEvents()
    getattr(panel.ui, f"{side}FramesBox").currentIndex = CHOICES[f"{side}Frames"].index(value)


def worst_in_playback(beating, moving, browser):
    errors = []
    for number, frame in enumerate(beating.frames):
        browser.SetSelectedItemNumber(number)
        if frame.in_contact:
            errors.append(beating.error_mm(moving, number))
    return max(errors)


@pytest.mark.parametrize("moves", CHOICES["moves"])
def test_playback_stays_fused_and_a_lost_frame_is_flagged(host, panel, beating, moves):
    moving, browser = beating.add_recording()
    assert worst_in_playback(beating, moving, browser) > 10
    host.qapp.processEvents()
    panel.ui.movesBox.currentIndex = CHOICES["moves"].index(moves)
    assert not (panel.ui.fixedFramesBox.isHidden() or panel.ui.movingFramesBox.isHidden())
    before, still = snapshot(), moving if moves == "ct" else beating.ct
    place = to_world(still)
    host.click(panel.ui.registerButton)
    assert beating.error_mm(moving, 5) < TOLERANCE_MM
    assert panel.ui.verdictLabel.text.startswith("Trusted in 5 of 6 frames")
    assert "Lost frames: 4." in panel.ui.detailsLabel.text
    assert 'whole of "beat", 8 frames' in panel.ui.detailsLabel.text
    assert browser.GetSequenceNode(panel.ui.outputSelector.currentNode()).GetNumberOfDataNodes() == 6
    assert worst_in_playback(beating, moving, browser) < TOLERANCE_MM
    assert same_place(to_world(still), place)
    assert np.array_equal(util.arrayFromTransformMatrix(beating.fusion), A)
    assert (host.banner(), voxel_files(host)) == ("", [])

    browser.SetSelectedItemNumber(3)
    assert host.banner() == "TRACKING LOST"
    assert panel.ui.verdictLabel.text.startswith("Trusted in 5 of 6 frames")
    assert beating.error_mm(moving, 2) < TOLERANCE_MM
    panel.ui.beforeButton.native.pressed.emit()
    assert beating.error_mm(moving, 2) > 10
    panel.ui.beforeButton.native.released.emit()
    assert worst_in_playback(beating, moving, browser) < TOLERANCE_MM
    host.click(panel.ui.undoButton)
    assert snapshot() == before
    assert len(util.getNodesByClass("vtkMRMLSequenceNode")) == 2


def test_the_transform_sequence_comes_back_from_an_mrb(host, panel, beating, tmp_path):
    beating.add_recording()
    host.click(panel.ui.registerButton)
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "case.mrb"))
    slicer.mrmlScene.Clear(0)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    host.qapp.processEvents()
    beating.ct, moving = panel.ui.ctSelector.currentNode(), panel.ui.movingSelector.currentNode()
    browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(moving)
    assert worst_in_playback(beating, moving, browser) < TOLERANCE_MM
    browser.SetSelectedItemNumber(3)
    assert host.banner() == "TRACKING LOST"
    slicer.mrmlScene.RemoveNode(browser.GetSequenceNode(moving))
    host.qapp.processEvents()
    assert panel.ui.movingFramesBox.isHidden()


def test_one_pose_for_a_loop_pairs_like_phases_whatever_frames_are_on_show(host, panel, beating):
    loop = [volume.moved(B) for volume in beating.reference[3:] + beating.reference[:3]]
    moving, browser = add_sequence(loop, "loop")
    choose_frames(host, panel, "moving", "all")
    host.click(panel.ui.registerButton)
    assert mean_error_mm(beating.reference[0], to_world(moving), np.linalg.inv(B)) < 0.1
    assert browser.GetNumberOfSynchronizedSequenceNodes() == 0

    choose_frames(host, panel, "moving", "shown")
    choose_frames(host, panel, "fixed", "shown")
    beating.fixed_browser.SetSelectedItemNumber(4)
    browser.SetSelectedItemNumber(1)
    host.click(panel.ui.registerButton)
    assert mean_error_mm(beating.reference[0], to_world(moving), np.linalg.inv(B)) < 0.1
    assert 'frame 5 of 8 of "beat"' in panel.ui.detailsLabel.text
    assert 'frame 2 of 8 of "loop"' in panel.ui.detailsLabel.text


def test_one_volume_finds_its_phase_in_the_reference(logic, beating):
    moving = add_volume(beating.reference[3].moved(B), "systole")
    logic.register(beating.fixed, moving)
    assert mean_error_mm(beating.reference[0], to_world(moving), np.linalg.inv(B)) < 0.1


def test_a_later_result_is_not_overwritten_by_playback_and_undo_brings_the_sequence_back(logic, beating):
    (moving, browser), output = beating.add_recording(), add_transform()
    results = logic.track(beating.fixed, moving, output)
    assert [result.trusted for result in results] == [frame.in_contact for frame in beating.frames]
    browser.SetSelectedItemNumber(5)
    logic.register(beating.fixed, moving, output, movingFrames="shown")
    browser.SetSelectedItemNumber(0)
    assert beating.error_mm(moving, 5) < TOLERANCE_MM
    logic.undo()
    assert worst_in_playback(beating, moving, browser) < TOLERANCE_MM

    later = add_volume(beating.frames[4].volume, "later")
    logic.register(beating.fixed, later, output)
    assert worst_in_playback(beating, moving, browser) < TOLERANCE_MM
    browser.SetSelectedItemNumber(0)
    assert beating.error_mm(later, 4) < TOLERANCE_MM

    logic.track(beating.fixed, moving, output, ct=beating.ct, ctFollows=True)
    assert worst_in_playback(beating, moving, browser) < TOLERANCE_MM


def test_a_transform_that_the_users_own_sequence_plays_is_refused(logic, beating):
    (moving, browser), tracked = beating.add_recording(), add_transform(B, name="tool")
    poses = add("vtkMRMLSequenceNode", "tool poses")
    poses.SetDataNodeAtValue(tracked, "0")
    slicer.modules.sequences.logic().AddSynchronizedNode(poses, tracked, browser)
    with pytest.raises(usreg.InputError, match='"tool poses" plays into'):
        logic.track(beating.fixed, moving, tracked)


def test_settings_that_tracking_cannot_honour_are_refused(host, panel, beating):
    beating.add_recording()
    host.qapp.processEvents()
    panel.ui.methodBox.currentIndex = 1
    assert "default method" in panel.ui.hintLabel.text
    panel.ui.methodBox.currentIndex = 0
    panel.ui.movingMaskSelector.setCurrentNode(add_roi((0, 0, 0), (50, 50, 50)))
    assert "no moving mask" in panel.ui.hintLabel.text
    assert not (panel.ui.registerButton.enabled or panel.ui.followButton.enabled)


def test_no_trusted_frame_or_an_empty_one_changes_nothing(host, panel, beating):
    moving, browser = add_sequence([beating.frames[3].volume] * 2, "air")
    before = snapshot()
    host.click(panel.ui.registerButton)
    assert panel.ui.verdictLabel.text.startswith("No frame is trusted")
    browser.GetSequenceNode(moving).SetDataNodeAtValue(slicer.vtkMRMLScalarVolumeNode(), "0.1")
    host.click(panel.ui.registerButton)
    assert '"air, frame 2" has no voxels' in panel.ui.detailsLabel.text
    assert (snapshot(), voxel_files(host)) == (before, [])
    assert same_place(relative(beating.fixed, moving), np.eye(4))
