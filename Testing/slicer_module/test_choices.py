"""The panel's choices: what it picks, what it asks for, and what it saves."""

import numpy as np
import slicer
from PySide6 import QtCore

import usreg
from Testing.slicer_module.places import TOLERANCE_MM, C
from Testing.slicer_module.scenes import add_roi, add_transform, add_volume, add_warp


def test_a_disabled_register_says_why(host, panel, pair):
    ui = panel.ui

    def hint():
        host.qapp.processEvents()
        assert ui.registerButton.enabled != ui.hintLabel.visible
        return ui.hintLabel.text

    host.qapp.processEvents()
    assert "Choose the CT" in ui.fuseHintLabel.text
    fixed = add_volume(pair.fixed, "<b>first</b>")
    assert "moving" in hint()
    moving = add_volume(pair.moving, "second")
    assert hint() == ""
    ui.movingSelector.setCurrentNode(fixed)
    assert "two different" in hint()
    ui.movingSelector.setCurrentNode(moving)
    ui.movesBox.currentIndex = 1
    assert "Choose the CT" in hint()
    ui.movesBox.currentIndex = 0
    ui.outputSelector.setCurrentNode(add_transform(C, fixed))
    assert 'holds "<b>first</b>"' in hint()
    assert ui.hintLabel.native.textFormat() == ui.detailsLabel.native.textFormat() == QtCore.Qt.PlainText
    ui.outputSelector.setCurrentNode(None)
    add_warp(moving)
    assert "non-linear" in hint()


def test_a_deleted_or_cleared_choice_is_not_replaced_by_a_guess(host, panel, story):
    host.qapp.processEvents()
    panel.ui.ctSelector.setCurrentNode(None)
    slicer.mrmlScene.RemoveNode(story.fixed)
    host.qapp.processEvents()
    assert panel.ui.fixedSelector.currentNode() is None
    assert panel.ui.ctSelector.currentNode() is None
    assert panel.ui.movingSelector.currentNode() is story.moving


def test_a_2d_image_takes_only_a_free_role_and_a_scout_none(host, panel, pair, ct):
    def chosen():
        host.qapp.processEvents()
        request = panel.controller.parameters().request()
        return request.ct, request.fixed, request.moving

    image = usreg.Volume(pair.fixed.voxels[40:41], np.eye(4))
    add_volume(usreg.Volume(np.full((1, 8, 8), -900, np.int16), np.eye(4)), "scout")
    first, scan = add_volume(image, "2D"), add_volume(ct, "CT")
    assert chosen() == (scan, first, None)
    slicer.mrmlScene.Clear(0)
    _first, fixed, moving = add_volume(image, "2D"), add_volume(pair.fixed, "3D"), add_volume(pair.moving, "later")
    assert chosen() == (None, fixed, moving)


def test_choices_and_alignment_come_back_from_an_mrb(host, panel, story, tmp_path):
    ui = panel.ui
    add_volume(story.pair.fixed, "newest, but not chosen")
    host.qapp.processEvents()
    ui.movingSelector.setCurrentNode(story.moving)
    ui.fixedMaskSelector.setCurrentNode(add_roi((0, 0, 60), (300, 300, 300)))
    ui.movesBox.currentIndex, ui.filterBox.currentIndex, ui.deviceBox.currentIndex = 1, 2, 1
    ui.fromCurrentPositionBox.checked, ui.opacitySlider.value = True, 30
    host.click(ui.registerButton)
    ui.weightsEdit.currentPath, ui.methodBox.currentIndex = 'my "net"; 100% é.safetensors', 1

    def choices():
        host.qapp.processEvents()
        nodes = [
            getattr(ui, f"{role}Selector").currentNode() for role in ("fixed", "moving", "ct", "output", "fixedMask")
        ]
        boxes = [box.currentIndex for box in (ui.movesBox, ui.filterBox, ui.deviceBox, ui.methodBox)]
        others = [ui.fromCurrentPositionBox.checked, ui.opacitySlider.value, ui.weightsEdit.currentPath]
        return [node and node.GetName() for node in nodes] + boxes + others

    saved = choices()
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "case.mrb"))
    slicer.mrmlScene.Clear(0)
    assert choices() == [None] * 5 + [0, 0, 0, 0, False, 50, ""]
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    assert choices() == saved
    story.ct, story.moving = ui.ctSelector.currentNode(), ui.movingSelector.currentNode()
    assert story.fusion_error_mm() < TOLERANCE_MM
    ui.weightsEdit.currentPath, ui.methodBox.currentIndex = "", 0
    host.click(ui.registerButton)
    assert ui.verdictLabel.text.startswith("Trusted")
    assert story.fusion_error_mm() < TOLERANCE_MM


def test_with_a_ct_and_one_tee_nothing_asks_for_a_second(host, panel, pair, ct):
    add_volume(ct, "CT"), add_volume(pair.fixed, "TEE")
    host.qapp.processEvents()
    assert panel.ui.fuseButton.enabled and panel.ui.fuseButton.visible
    assert not (panel.ui.hintLabel.visible or panel.ui.registerButton.enabled)


def test_the_chosen_nodes_stay_chosen_when_a_scene_is_imported(host, panel, story):
    host.qapp.processEvents()
    chosen = panel.controller.parameters().request()
    assert (chosen.fixed, chosen.moving, chosen.ct) == (story.fixed, story.moving, story.ct)
    slicer.mrmlScene.SetLoadFromXMLString(True)
    slicer.mrmlScene.SetSceneXMLString('<MRML><LinearTransform id="vtkMRMLLinearTransformNode9" name="new"/></MRML>')
    assert slicer.mrmlScene.Import()
    slicer.mrmlScene.SetLoadFromXMLString(False)
    host.qapp.processEvents()
    assert panel.controller.parameters().request() == chosen
    assert panel.ui.movingSelector.currentNode() is story.moving
