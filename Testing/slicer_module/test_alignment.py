"""A fusion in the transform tree, and what the panel can tell of it afterwards."""

import random
import re
from functools import partial

import numpy as np
import pytest
import slicer
from slicer import util

import usreg
from Testing.slicer_module.chests import Scene, view
from Testing.slicer_module.places import A, B, C, relative, rigid, same_place, snapshot
from Testing.slicer_module.scenes import add, add_transform, add_volume
from USVolumeRegistrationLib.panel.status import DOUBT, GOOD
from USVolumeRegistrationLib.scene.alignment import Alignment, Origin, alignmentOf
from USVolumeRegistrationLib.scene.change import Change
from USVolumeRegistrationLib.scene.fusion import fusionArguments, placeFusion
from USVolumeRegistrationLib.scene.mosaic import addMosaic
from USVolumeRegistrationLib.scene.request import Request


def found(matrix, error_mm=1.0, trusted=True):
    return usreg.Registration(matrix, trusted, "", "", error_mm, *[0.0] * 6, "cpu", {})


@pytest.mark.parametrize("seed", range(20))
def test_in_any_tree_a_known_fusion_is_placed_exactly_and_each_side_holds_together(logic, seed):
    rng, tiny = random.Random(seed), usreg.Volume(np.ones((3, 3, 3), np.uint8), np.eye(4))
    ct, fixed, earlier, moving = (add_volume(tiny, name) for name in ("ct", "fixed", "earlier", "moving"))
    transforms = []
    for node in (*(add_transform(matrix) for matrix in (A, B, C)), ct, fixed):
        if parent := rng.choice([None, *transforms]):
            node.SetAndObserveTransformNodeID(parent.GetID())
        if node.IsA("vtkMRMLTransformNode"):
            transforms.append(node)
    output, plan = add_transform(), add("vtkMRMLModelNode")
    for node, motion in ((earlier, B), (moving, C)):
        logic.apply(Request(fixed, node, output), found(motion))
    request = Request(fixed, moving, output, ct, ctFollows=rng.random() < 0.5, plan=plan)
    before, plan_on_ct, truth = snapshot(), relative(ct, plan), rigid(70, (3, 1, 2), (9, -40, 22))
    change = Change(None, partial(placeFusion, request, truth))
    assert same_place(relative(fixed, ct), truth)
    assert same_place(relative(fixed, earlier), B) and same_place(relative(fixed, moving), C)
    assert same_place(relative(ct, plan), plan_on_ct)
    assert before[1].items() <= snapshot()[1].items()
    change.undo()
    assert snapshot() == before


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
    logic.applyFusion(request, found(view().moving_to_fixed, trusted=False))
    assert alignmentOf(request).origin is Origin.FORCED
    assert "fallback" not in fusionArguments(request)
    logic.undo()
    assert alignmentOf(request).origin is Origin.AS_LOADED
    assert "fallback" in fusionArguments(request)

    logic.apply(Request(scene.fixed, later := add_volume(view().fixed, "later")), found(rigid(9, (0, 0, 1), (3, 0, 0))))
    assert alignmentOf(Request(later, None, ct=scene.ct)).origin is Origin.AS_LOADED


@pytest.mark.parametrize("ct_follows", [False, True])
@pytest.mark.parametrize("fused", ["first view", "mosaic"])
def test_a_mosaic_and_its_first_view_share_a_fusion_with_the_mosaics_error_on_top(logic, fused, ct_follows):
    scene, later = Scene(), add_volume(view().fixed, "later")
    mosaic = addMosaic(scene.fixed, [view().fixed], [found(B, 0.5), found(C, 9, trusted=False)])
    one, other = (mosaic, scene.fixed) if fused == "mosaic" else (scene.fixed, mosaic)
    logic.applyFusion(Request(one, None, ct=scene.ct, ctFollows=ct_follows), found(view().moving_to_fixed, 2))
    logic.apply(request := Request(other, later, ct=scene.ct, ctFollows=ct_follows), found(C, 0.25))
    assert same_place(relative(scene.fixed, mosaic), np.eye(4)) and scene.error_mm() < 0.01
    assert alignmentOf(request) == Alignment(Origin.FUSED, 2.5)
    assert alignmentOf(Request(later, None, ct=scene.ct)) == Alignment(Origin.FUSED, 2.75)


def test_a_fusion_outlasts_hardening_but_not_another_spacing_or_another_image(logic):
    scene = Scene()
    logic.applyFusion(request := Request(scene.fixed, None, ct=scene.ct), found(view().moving_to_fixed))
    spacing = scene.fixed.GetSpacing()
    scene.fixed.SetSpacing(*1.05 * np.array(spacing))
    assert alignmentOf(request).origin is Origin.BY_HAND
    scene.fixed.SetSpacing(*spacing)
    scene.fixed.HardenTransform()
    assert alignmentOf(request).origin is Origin.FUSED
    util.updateVolumeFromArray(scene.fixed, view(moved=True).fixed.voxels)
    logic.apply(Request(scene.fixed, add_volume(view().fixed, "later")), found(rigid(9, (0, 0, 1), (3, 0, 0))))
    assert alignmentOf(request).origin is Origin.CHANGED


@pytest.mark.parametrize("change", ["dragged", "new image", "new image meanwhile"])
def test_a_green_verdict_lasts_only_while_the_scene_shows_its_result(host, panel, story, change):
    ui = panel.ui
    host.qapp.processEvents()
    ui.registerButton.click()
    if change != "new image meanwhile":
        host.waitUntil(lambda: not panel.controller.busy)
        assert GOOD in ui.verdictLabel.styleSheet
    if change == "dragged":
        util.updateTransformMatrixFromArray(ui.outputSelector.currentNode(), B)
    else:
        story.spoil_moving()
    host.waitUntil(lambda: not panel.controller.busy)
    assert (ui.verdictLabel.text, DOUBT in ui.verdictLabel.styleSheet) == ("The last result no longer applies", True)
