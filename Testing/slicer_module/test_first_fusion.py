"""Fuse with CT: the ultrasound is found in the CT, and what is drawn on the CT lands on the ultrasound."""

import random
import re
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import slicer
from slicer import util

import usreg
from Testing.engine.screens import LEFT, TOP, on_screen, with_new_noise
from Testing.examples import blocks
from Testing.slicer_module.scenes import (
    FUSION_MM,
    TOLERANCE_MM,
    A,
    B,
    C,
    add,
    add_markups,
    add_segmentation,
    add_sequence,
    add_transform,
    add_volume,
    add_warp,
    relative,
    rigid,
    same_place,
    snapshot,
    to_world,
)
from usreg.ct.points import read_points
from usreg.simulation import Heart, Scanner
from usreg.simulation.chest import Chest
from USVolumeRegistrationLib.panel.status import GOOD
from USVolumeRegistrationLib.scene.alignment import Origin, alignmentOf
from USVolumeRegistrationLib.scene.change import Change
from USVolumeRegistrationLib.scene.fusion import fusionArguments, placeFusion
from USVolumeRegistrationLib.scene.request import Request

CURVE, POINTS = "vtkMRMLMarkupsCurveNode", "vtkMRMLMarkupsFiducialNode"


@cache
def chest():
    return Chest.procedural(Heart(0))


@cache
def view(flat=False, moved=False):
    pose = chest().probe(np.random.default_rng(0), flat=flat) @ rigid(15 * moved, (0, 0, 1), (4 * moved, 0, 0))
    return chest().view(pose, Scanner(), flat=flat, size=192 if flat else 96, seed=int(moved))


class Scene:
    """A CT with its esophagus, both under a manual transform, and an ultrasound that is nowhere near."""

    def __init__(self, flat=False, manual=A):
        self.pair = view(flat)
        self.ct, self.fixed = add_volume(chest().ct, "CT"), add_volume(self.pair.fixed, "TEE")
        self.esophagus = add_markups(CURVE, chest().esophagus, "esophagus")
        self.manual = add_transform(manual, self.ct, self.esophagus, name="manual")

    def choose(self, host, panel, **nodes):
        host.qapp.processEvents()
        for role, node in {"fixed": self.fixed, "esophagus": self.esophagus, **nodes}.items():
            getattr(panel.ui, f"{role}Selector").setCurrentNode(node)

    def error_mm(self):
        return self.pair.error_mm(relative(self.fixed, self.ct))


@pytest.mark.parametrize("ct_follows", [False, True])
def test_fuse_then_register_then_undo(host, panel, ct_follows):
    scene, ui = Scene(), panel.ui
    scene.choose(host, panel)
    ui.movesBox.currentIndex = int(ct_follows)
    before, still = snapshot(), scene.fixed if ct_follows else scene.ct
    place = to_world(still)
    host.click(ui.fuseButton)
    assert ui.verdictLabel.text.startswith("Trusted")
    assert scene.error_mm() < FUSION_MM
    assert same_place(to_world(still), place)
    assert same_place(relative(scene.ct, scene.esophagus), np.eye(4))
    assert before[1].items() <= snapshot()[1].items()
    layers = host.model.views["Red"].GetSliceCompositeNode()
    assert (layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()) == (scene.ct.GetID(), scene.fixed.GetID())

    later, fused = view(moved=True), relative(scene.fixed, scene.ct)
    moving = add_volume(later.fixed, "later")
    host.click(ui.registerButton)
    assert later.error_mm(relative(moving, scene.ct)) < FUSION_MM + TOLERANCE_MM
    assert layers.GetForegroundVolumeID() == moving.GetID()
    host.click(ui.undoButton)
    assert same_place(relative(scene.fixed, scene.ct), fused)


def test_a_rough_placement_is_refined_and_undo_returns_to_it(host, panel):
    scene = Scene(manual=rigid(12, (1, 1, 0), (5, -4, 3)) @ view().moving_to_fixed)
    scene.choose(host, panel, esophagus=None)
    before = snapshot()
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


def test_a_target_planned_on_the_ct_shows_in_the_plane_of_a_2d_image(host, panel):
    scene = Scene(flat=True)
    size = np.array(scene.pair.fixed.voxels.shape[::-1])
    in_image = scene.pair.fixed.voxel_to_world @ [*(size - 1) / 2, 1]
    in_world = A @ np.linalg.solve(scene.pair.moving_to_fixed, in_image)
    target = add_markups(POINTS, [in_world[:3]], "target")
    target.GetDisplayNode().VisibilityOff()
    scene.choose(host, panel, plan=target)
    panel.ui.movesBox.currentIndex = 1
    host.click(panel.ui.fuseButton)
    assert panel.ui.verdictLabel.text.startswith("Not trusted")
    panel.ui.samePhaseBox.checked = True
    host.click(panel.ui.fuseButton)
    assert scene.error_mm() < FUSION_MM
    shown = [*target.GetNthControlPointPositionWorld(0), 1]
    assert np.linalg.norm(shown - in_image) < FUSION_MM
    red_to_world = util.arrayFromVTKMatrix(host.model.views["Red"].GetSliceNode().GetSliceToRAS())
    corners = scene.pair.fixed.voxel_to_world @ np.c_[np.diag(size - 1), np.ones(3)].T
    assert abs(np.linalg.solve(red_to_world, corners)[2]).max() < 0.01
    assert target.GetDisplayNode().GetVisibility() and target.GetDisplayNode().GetSliceProjection()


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


def test_a_ct_that_does_not_fit_changes_nothing_until_it_is_applied_anyway(host, panel):
    scene = Scene()
    util.updateVolumeFromArray(scene.ct, chest().ct.voxels[:, ::-1, ::-1].copy())
    scene.choose(host, panel)
    before = snapshot()
    host.click(panel.ui.fuseButton)
    assert panel.ui.verdictLabel.text.startswith("Not trusted. Nothing")
    assert snapshot() == before
    host.click(panel.ui.applyAnywayButton)
    assert scene.fixed.GetParentTransformNode().GetName().startswith("CT fusion")
    assert panel.ui.verdictLabel.text.startswith("Not trusted, but applied")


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


def test_a_heartbeat_is_fused_at_the_frame_that_fits_the_ct_whatever_is_on_show(host, panel):
    scene = Scene()
    systole = replace(chest(), body=Heart(0).at(0.38))
    contracted = systole.view(np.linalg.inv(view().moving_to_fixed), Scanner(), flat=False, size=96, seed=1)
    scene.fixed, _browser = add_sequence([contracted.fixed, view().fixed], "beat")
    scene.choose(host, panel)
    host.click(panel.ui.fuseButton)
    assert "Frame 2 of the ultrasound fits best" in panel.ui.detailsLabel.text
    assert scene.error_mm() < FUSION_MM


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


@pytest.mark.parametrize("seed", range(20))
def test_in_any_tree_a_known_fusion_is_placed_exactly_and_each_side_holds_together(logic, seed):
    rng, tiny = random.Random(seed), usreg.Volume(np.ones((2, 2, 2), np.uint8), np.eye(4))
    ct, fixed, earlier, moving = (add_volume(tiny, name) for name in ("ct", "fixed", "earlier", "moving"))
    transforms = []
    for node in (*(add_transform(matrix) for matrix in (A, B, C)), ct, fixed):
        if parent := rng.choice([None, *transforms]):
            node.SetAndObserveTransformNodeID(parent.GetID())
        if node.IsA("vtkMRMLTransformNode"):
            transforms.append(node)
    output, plan = add_transform(), add("vtkMRMLModelNode")
    for node, motion in ((earlier, B), (moving, C)):
        result = usreg.Registration(motion, True, "", "trusted", *[0.0] * 7, "cpu", {})
        logic.apply(Request(fixed, node, output), result)
    request = Request(fixed, moving, output, ct, ctFollows=rng.random() < 0.5, plan=plan)
    before, plan_on_ct, truth = snapshot(), relative(ct, plan), rigid(70, (3, 1, 2), (9, -40, 22))
    change = Change(None, partial(placeFusion, request, truth))
    assert same_place(relative(fixed, ct), truth)
    assert same_place(relative(fixed, earlier), B) and same_place(relative(fixed, moving), C)
    assert same_place(relative(ct, plan), plan_on_ct)
    assert before[1].items() <= snapshot()[1].items()
    change.undo()
    assert snapshot() == before


def test_a_table_of_points_that_slicer_exports_is_read(tmp_path):
    curve = add_markups(POINTS, [*chest().esophagus, (0, 0, 0)], "esophagus")
    curve.UnsetNthControlPointPosition(4)
    slicer.vtkSlicerMarkupsLogic().ExportControlPointsToCSV(curve, str(tmp_path / "points.csv"))
    np.testing.assert_allclose(read_points(tmp_path / "points.csv"), chest().esophagus, atol=1e-3)


def test_the_tutorials_python_example_runs(beats):
    scene, moving = Scene(), add_volume(view(moved=True).fixed, "new")
    names = {"fixedNode": scene.fixed, "movingNode": moving, "transformNode": add_transform()}
    names |= {"ultrasoundNode": scene.fixed, "ctNode": scene.ct, "curveNode": scene.esophagus}
    names["referenceProxyNode"] = add_sequence(beats[0], "beat")[0]
    names["recordingProxyNode"] = add_sequence([frame.volume for frame in beats[1][:2]], "recording")[0]
    exec(*blocks("docs/slicer-tutorial.md", "python"), names)
    assert [result.trusted for result in names["results"]] == [True, True]
    assert scene.error_mm() < FUSION_MM


def test_a_registration_says_what_is_known_of_the_cts_alignment(host, panel, tmp_path):
    scene, ui = Scene(manual=rigid(0, (1, 0, 0), (0, 0, 600))), panel.ui
    scene.choose(host, panel, moving=add_volume(view(moved=True).fixed, "later"))
    host.click(ui.registerButton)
    assert ui.verdictLabel.text.startswith("The CT is not fused.")
    assert GOOD not in ui.verdictLabel.styleSheet

    host.click(ui.fuseButton)
    fusion_mm = float(re.search(r"Expected error: up to ([\d.]+) mm", ui.detailsLabel.text)[1])
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "case.mrb"))
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    host.qapp.processEvents()
    host.click(ui.registerButton)
    total_mm, stated_mm, motion_mm = map(float, re.findall(r"([\d.]+) mm", ui.detailsLabel.text)[:3])
    assert (GOOD in ui.verdictLabel.styleSheet, stated_mm) == (True, fusion_mm)
    assert total_mm == pytest.approx(fusion_mm + motion_mm, abs=0.11)
    assert view(moved=True).error_mm(relative(util.getNode("later"), util.getNode("CT"))) < total_mm

    util.updateTransformMatrixFromArray(util.getNode("manual"), rigid(0, (1, 0, 0), (0, 3, 600)))
    host.qapp.processEvents()
    assert ui.detailsLabel.text.startswith("The CT was placed by hand.")


def test_images_that_overlap_as_loaded_or_by_a_rejected_fusion_are_not_called_fused(logic):
    scene = Scene(manual=None)
    request = Request(scene.fixed, None, ct=scene.ct)
    assert alignmentOf(request).origin is Origin.AS_LOADED
    logic.applyFusion(request, usreg.Registration(view().moving_to_fixed, False, "", "", *[0.0] * 7, "cpu", {}))
    assert alignmentOf(request).origin is Origin.FORCED
    logic.undo()
    assert alignmentOf(request).origin is Origin.AS_LOADED


def test_a_cine_in_colour_is_fused_by_its_sector_alone(logic):
    scene, image = Scene(flat=True), view(flat=True).fixed
    frames = with_new_noise(image.voxels[0], 4)
    cine, browser = add("vtkMRMLSequenceNode", "cine"), add("vtkMRMLSequenceBrowserNode")
    placed = image.voxel_to_world @ rigid(0, (1, 0, 0), (-LEFT, -TOP, 0))
    for n, picture in enumerate(on_screen(frames)):
        cine.SetDataNodeAtValue(util.addVolumeFromArray(picture[None], placed, "", "vtkMRMLVectorVolumeNode"), str(n))
    browser.SetAndObserveMasterSequenceNodeID(cine.GetID())
    scene.fixed = browser.GetProxyNode(cine)
    sent = fusionArguments(Request(scene.fixed, None, ct=scene.ct))["us"]
    assert max(np.count_nonzero(frame.voxels) for frame in sent) <= np.count_nonzero(image.voxels)
    assert logic.fuse(scene.fixed, scene.ct, esophagus=scene.esophagus, samePhase=True).trusted
    assert scene.error_mm() < FUSION_MM
