"""Fuse: the ultrasound is found in the CT, and what is drawn on the CT lands on the ultrasound."""

from dataclasses import replace

import numpy as np
import pytest
from slicer import util

from Testing.engine.screens import LEFT, TOP, on_screen, with_new_noise
from Testing.examples import blocks
from Testing.slicer_module.chests import POINTS, Scene, chest, view
from Testing.slicer_module.places import FUSION_MM, TOLERANCE_MM, A, relative, rigid, same_place, snapshot, to_world
from Testing.slicer_module.scenes import add, add_markups, add_sequence, add_transform, add_volume
from usreg.simulation import Heart, Scanner, mean_error_mm
from USVolumeRegistrationLib.example import addExample
from USVolumeRegistrationLib.process import jobs
from USVolumeRegistrationLib.scene.fusion import fusionArguments
from USVolumeRegistrationLib.scene.request import Request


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
    assert (layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()) == (scene.fixed.GetID(), None)

    later, fused = view(moved=True), relative(scene.fixed, scene.ct)
    moving = add_volume(later.fixed, "later")
    host.click(ui.registerButton)
    assert later.error_mm(relative(moving, scene.ct)) < FUSION_MM + TOLERANCE_MM
    assert layers.GetBackgroundVolumeID() == moving.GetID()
    host.click(ui.undoButton)
    assert same_place(relative(scene.fixed, scene.ct), fused)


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


def test_a_ct_that_does_not_fit_changes_nothing_until_it_is_applied_anyway(host, panel):
    scene = Scene()
    util.updateVolumeFromArray(scene.ct, chest().ct.voxels[:, ::-1, ::-1].copy())
    scene.choose(host, panel)
    before, panel.ui.help.collapsed = snapshot(), True
    host.click(panel.ui.fuseButton)
    assert panel.ui.verdictLabel.text.startswith("Not trusted. Nothing")
    assert panel.ui.esophagusButton.visible
    assert snapshot() == before
    host.click(panel.ui.applyAnywayButton)
    assert scene.fixed.GetParentTransformNode().GetName().startswith("CT fusion")
    assert panel.ui.verdictLabel.text.startswith("Not trusted, but applied")


def test_a_heartbeat_is_fused_at_the_frame_that_fits_the_ct_whatever_is_on_show(host, panel):
    scene = Scene()
    systole = replace(chest(), body=Heart(0).at(0.38))
    contracted = systole.view(np.linalg.inv(view().moving_to_fixed), Scanner(), flat=False, size=96, seed=1)
    scene.fixed, browser = add_sequence([contracted.fixed, view().fixed], "beat")
    scene.choose(host, panel)
    host.click(panel.ui.fuseButton)
    assert "Frame 2 of the ultrasound fits best" in panel.ui.detailsLabel.text
    assert browser.GetSelectedItemNumber() == 1
    assert scene.error_mm() < FUSION_MM


def test_the_docs_python_example_runs(beats):
    example = jobs.example()
    nodes = addExample(example)
    names = {"fixedNode": nodes.fixed, "movingNode": nodes.moving, "ctNode": nodes.ct, "transformNode": add_transform()}
    names["referenceProxyNode"] = add_sequence(beats[0], "beat")[0]
    names["recordingProxyNode"] = add_sequence([frame.volume for frame in beats[1][:2]], "recording")[0]
    exec(*blocks("docs/slicer-scripting.md", "python"), names)
    assert [result.trusted for result in names["results"]] == [True, True]
    assert names["viewResults"][0].trusted and same_place(relative(nodes.fixed, names["mosaicNode"]), np.eye(4))
    assert mean_error_mm(example["fixed"], relative(nodes.fixed, nodes.ct), example["ctToFixed"]) < FUSION_MM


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
