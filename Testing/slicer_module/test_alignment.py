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
from Testing.slicer_module.scenes import (
    A,
    B,
    C,
    add,
    add_transform,
    add_volume,
    relative,
    rigid,
    same_place,
    snapshot,
)
from USVolumeRegistrationLib.panel.status import GOOD
from USVolumeRegistrationLib.scene.alignment import Origin, alignmentOf
from USVolumeRegistrationLib.scene.change import Change
from USVolumeRegistrationLib.scene.fusion import placeFusion
from USVolumeRegistrationLib.scene.request import Request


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
