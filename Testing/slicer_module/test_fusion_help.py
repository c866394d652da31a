"""What helps Fuse: the esophagus, landmarks, a placement and the statement of one phase."""

import numpy as np
import pytest
import slicer
from slicer import util

import usreg
from Testing.slicer_module.chests import POINTS, Scene, chest, view
from Testing.slicer_module.places import FUSION_MM, A, B, relative, rigid, same_place, snapshot
from Testing.slicer_module.scenes import (
    add,
    add_markups,
    add_segmentation,
    add_sequence,
    add_transform,
    add_volume,
    add_warp,
)
from usreg.ct.points import read_points
from USVolumeRegistrationLib.scene.fusion import fusionArguments
from USVolumeRegistrationLib.scene.request import Request


def test_a_rough_placement_is_refined_and_undo_returns_to_it(host, panel):
    scene = Scene(manual=rigid(12, (1, 1, 0), (5, -4, 3)) @ view().moving_to_fixed)
    scene.choose(host, panel, esophagus=None)
    before, panel.ui.fromCurrentPositionBox.checked = snapshot(), True
    assert scene.error_mm() > 8
    host.click(panel.ui.fuseButton)
    assert scene.error_mm() < FUSION_MM
    panel.ui.outputSelector.setCurrentNode(scene.fixed.GetParentTransformNode())
    add_volume(scene.pair.fixed, "later")
    host.qapp.processEvents()
    assert 'holds "TEE" in place' in panel.ui.hintLabel.text
    slicer.mrmlScene.RemoveNode(panel.ui.movingSelector.currentNode())
    host.click(panel.ui.undoButton)
    assert snapshot() == before


def test_a_placement_is_tried_when_the_search_of_the_ct_finds_nothing(logic, monkeypatch):
    scene, locate = Scene(manual=rigid(12, (1, 1, 0), (5, -4, 3)) @ view().moving_to_fixed), usreg.locate
    nothing = usreg.Registration(np.eye(4), False, "", "", *[0.0] * 7, "cpu", {})
    monkeypatch.setattr(usreg, "locate", lambda **given: locate(**given) if "initial" in given else nothing)
    assert logic.fuse(scene.fixed, scene.ct).trusted
    assert scene.error_mm() < FUSION_MM
    util.updateTransformMatrixFromArray(scene.manual, rigid(0, (1, 0, 0), (0, 0, 600)))
    assert logic.fuse(scene.fixed, scene.ct) is nothing


def click_in_a_view(host, points):
    """What Slicer's markups widget does with clicks, in place mode."""
    interaction, selection = host.model.application.GetInteractionNode(), host.model.application.GetSelectionNode()
    assert interaction.GetCurrentInteractionMode() == interaction.Place and interaction.GetPlaceModePersistence()
    node = slicer.mrmlScene.GetNodeByID(selection.GetActivePlaceNodeID())
    assert node.GetClassName() == selection.GetActivePlaceNodeClassName()
    for point in points:
        node.AddControlPointWorld(*point)
    host.qapp.processEvents()
    return node


def test_a_button_starts_drawing_the_esophagus_on_the_ct(host, panel):
    scene, ui = Scene(), panel.ui
    scene.choose(host, panel, esophagus=None, shown=scene.fixed)
    host.click(ui.esophagusButton)
    red = host.model.views["Red"]
    assert (red.GetBackgroundLayer().GetVolumeNode(), red.GetSliceNode().GetOrientation()) == (scene.ct, "Axial")
    assert "two points" in ui.fuseHintLabel.text and not ui.fuseButton.enabled
    curve = click_in_a_view(host, _under(A, chest().esophagus))
    assert curve is ui.esophagusSelector.currentNode() and ui.fuseButton.enabled
    host.click(ui.fuseButton)
    assert scene.error_mm() < FUSION_MM
    interaction = host.model.application.GetInteractionNode()
    assert interaction.GetCurrentInteractionMode() == interaction.ViewTransform


@pytest.mark.parametrize("ct_follows", [False, True])
def test_paired_landmarks_give_the_start_and_stay_on_their_images(host, panel, ct_follows):
    scene, ui = Scene(), panel.ui
    add_transform(B, scene.fixed)
    scene.choose(host, panel, esophagus=None)
    ui.movesBox.currentIndex = int(ct_follows)
    on_tee = np.array([[0, 0, 30], [25, 0, 60], [-10, 20, 70], [-15, -15, 50.0]])
    on_ct = _under(np.linalg.inv(view().moving_to_fixed), on_tee + np.random.default_rng(0).normal(0, 2, (4, 3)))
    host.click(ui.ctLandmarksButton)
    ct_list = click_in_a_view(host, _under(A, on_ct))
    host.click(ui.fixedLandmarksButton)
    assert host.model.views["Red"].GetBackgroundLayer().GetVolumeNode() is scene.fixed
    tee_list = click_in_a_view(host, _under(B, on_tee[:3]))
    assert "The CT has 4, and the TEE has 3" in ui.fuseHintLabel.text and not ui.fuseButton.enabled
    click_in_a_view(host, _under(B, on_tee[3:]))
    host.click(ui.fuseButton)
    assert scene.error_mm() < FUSION_MM
    gaps = np.subtract(*(util.arrayFromMarkupsControlPoints(node, world=True) for node in (ct_list, tee_list)))
    assert f"The landmarks lie {np.linalg.norm(gaps, axis=1).mean():.1f} mm apart" in ui.detailsLabel.text
    assert same_place(relative(scene.ct, ct_list), np.eye(4)) and same_place(relative(scene.fixed, tee_list), np.eye(4))

    util.updateMarkupsControlPointsFromArray(tee_list, on_tee[::-1] * 3)
    host.click(ui.fuseButton)
    assert "check their order" in ui.detailsLabel.text


def test_the_statement_of_one_phase_is_saved_with_the_scene_and_lapses_with_another_image(host, panel, tmp_path):
    Scene(flat=True).choose(host, panel)
    panel.ui.samePhaseBox.checked = True
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "case.mrb"))
    slicer.mrmlScene.Clear(0)
    host.qapp.processEvents()
    assert not panel.ui.samePhaseBox.checked
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    host.qapp.processEvents()
    assert panel.ui.samePhaseBox.checked
    panel.ui.fixedSelector.setCurrentNode(add_volume(view(flat=True).fixed, "another"))
    host.qapp.processEvents()
    assert not panel.ui.samePhaseBox.checked


def test_the_esophagus_as_one_segment_of_several_in_a_gated_ct(host, panel):
    scene, ct = Scene(), chest().ct
    gated, _browser = add_sequence([ct] * 2, "gated")
    gated.SetAndObserveTransformNodeID(scene.manual.GetID())
    ijk = np.linalg.solve(ct.voxel_to_world, np.c_[util.arrayFromMarkupsCurvePoints(scene.esophagus), np.ones(31)].T)
    tube = np.zeros(ct.voxels.shape, bool)
    tube[tuple(ijk[2::-1].round().astype(int))] = True
    segments = add_segmentation(ct.voxels > 250, scene.ct)
    segments.SetAndObserveTransformNodeID(scene.manual.GetID())
    key = segments.GetSegmentation().AddEmptySegment()
    util.updateSegmentBinaryLabelmapFromArray(tube.astype(np.uint8), segments, key, scene.ct)
    scene.choose(host, panel, esophagus=segments, ct=gated)
    assert "Choose the segment" in panel.ui.fuseHintLabel.text
    assert not panel.ui.fuseButton.enabled
    panel.ui.segmentBox.currentIndex = 1
    host.click(panel.ui.fuseButton)
    assert scene.error_mm() < FUSION_MM
    assert "of the CT fits best" in panel.ui.detailsLabel.text

    segments.GetSegmentation().GetSegment(key).SetName("Oesophagus")
    points = fusionArguments(Request(scene.fixed, None, ct=scene.ct, esophagus=segments))["esophagus"]
    assert np.allclose(points.mean(0), chest().esophagus.mean(0), atol=2)


def test_from_python_and_what_is_refused(logic):
    scene = Scene()
    with pytest.raises(usreg.InputError, match='two points of "dot"'):
        logic.fuse(scene.fixed, scene.ct, esophagus=add_markups(POINTS, [(0, 0, 0)], "dot"))
    empty = add("vtkMRMLSegmentationNode", "nothing")
    empty.GetSegmentation().AddEmptySegment()
    with pytest.raises(usreg.InputError, match='"nothing" is empty'):
        logic.fuse(scene.fixed, scene.ct, esophagus=empty)
    assert logic.fuse(scene.fixed, scene.ct, esophagus=add_markups(POINTS, _under(A, chest().esophagus), "F")).trusted
    assert scene.error_mm() < FUSION_MM
    add_warp(scene.manual)
    with pytest.raises(usreg.InputError, match="non-linear"):
        logic.fuse(scene.fixed, scene.ct)


def _under(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def test_a_table_of_points_that_slicer_exports_is_read(tmp_path):
    curve = add_markups(POINTS, [*chest().esophagus, (0, 0, 0)], "esophagus")
    curve.UnsetNthControlPointPosition(4)
    slicer.vtkSlicerMarkupsLogic().ExportControlPointsToCSV(curve, str(tmp_path / "points.csv"))
    np.testing.assert_allclose(read_points(tmp_path / "points.csv"), chest().esophagus, atol=1e-3)
