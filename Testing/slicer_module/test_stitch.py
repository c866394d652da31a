"""Stitch: the mosaic lies on the reference, holds what the other views saw, and stays with the fusion."""

import numpy as np
import pytest
import slicer
from slicer import util

import usreg
from Testing.slicer_module.places import TOLERANCE_MM, B, C, relative, same_place, snapshot, to_world
from Testing.slicer_module.scenes import add_sequence, add_transform, add_volume
from usreg.scan.resample import resample
from USVolumeRegistrationLib.panel.status import BAD, DOUBT
from USVolumeRegistrationLib.scene.request import Request
from USVolumeRegistrationLib.scene.volumes import volumeFromNode


def test_the_mosaic_holds_a_view_where_it_belongs_and_names_one_that_does_not_fit(host, panel, story):
    ui, pair = panel.ui, story.pair
    story.fuse_by_moving_the_ultrasound()
    story.spoil_moving()
    turned = add_volume(pair.moving.moved(B), "turned")
    host.click(ui.stitchButton)
    assert (ui.verdictLabel.text, DOUBT in ui.verdictLabel.styleSheet) == ("Stitched 2 of 3 views", True)
    assert 'Left out: "new".' in ui.detailsLabel.text and "turned" not in ui.detailsLabel.text
    mosaic = ui.shownSelector.currentNode()
    assert ui.movingSelector.currentNode() is turned and mosaic not in ui.viewsSelector.checkedNodes()

    wide = volumeFromNode(mosaic).moved(np.linalg.inv(to_world(story.fixed)))
    assert pair.error_mm(usreg.register(wide, pair.moving).moving_to_fixed) < TOLERANCE_MM
    truly = pair.moving.moved(pair.moving_to_fixed)
    beyond = (truly.voxels > 0) & (resample(pair.fixed, truly).voxels == 0)
    assert np.corrcoef(resample(wide, truly).voxels[beyond], truly.voxels[beyond])[0, 1] > 0.8

    ui.viewsSelector.uncheck(turned)
    before = snapshot()
    host.click(ui.stitchButton)
    assert (snapshot(), BAD in ui.verdictLabel.styleSheet) == (before, True)
    ui.viewsSelector.uncheck(story.moving)
    assert "Tick the views" in ui.stitchHintLabel.text and not ui.stitchButton.enabled


def test_heartbeats_give_a_sequence_that_plays_with_the_reference_and_stays_on_it(logic, beating):
    other = add_sequence([frame.moved(C) for frame in beating.reference[3:] + beating.reference[:3]], "other")[0]
    add_transform(np.diag([1.1, 1.1, 1.1, 1]), beating.fixed, other)
    mosaic, (result,) = logic.stitch(beating.fixed, [other])
    assert result.trusted
    for number in (4, 0):
        beating.fixed_browser.SetSelectedItemNumber(number)
        shown = resample(volumeFromNode(mosaic), volumeFromNode(beating.fixed)).voxels
        likeness = [np.corrcoef(shown.ravel(), frame.voxels.ravel())[0, 1] for frame in beating.reference]
        assert np.argmax(likeness) == number and max(likeness) > 0.95

    found = usreg.Registration(B, True, "", "trusted", *[0.0] * 7, "cpu", {})
    beating.fixed.SetAndObserveTransformNodeID(None), mosaic.SetAndObserveTransformNodeID(None)
    for apply, follows in ((logic.applyFusion, False), (logic.apply, True)):
        apply(Request(beating.fixed, other, ct=beating.ct, ctFollows=follows), found)
        assert not same_place(to_world(mosaic), np.eye(4))
        assert same_place(relative(beating.fixed, mosaic), np.eye(4))
        logic.undo()


def test_the_ticks_are_saved_with_the_scene(host, panel, story, tmp_path):
    add_volume(story.pair.moving, "ticked")
    host.qapp.processEvents()
    panel.ui.viewsSelector.uncheck(story.moving)
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "case.mrb"))
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    host.qapp.processEvents()
    assert panel.ui.viewsSelector.checkedNodes() == [util.getNode("ticked")]


def test_a_2d_image_is_refused_by_name(logic, story):
    image = add_volume(usreg.Volume(story.pair.moving.voxels[40:41], np.eye(4)), "still")
    with pytest.raises(usreg.InputError, match='"still" is a 2D image'):
        logic.stitch(story.fixed, [story.moving, image])
