"""The CT stays fused, whichever side moves, and the manual fusion is never written."""

import numpy as np
import pytest
import slicer
from slicer import util

from Testing.slicer_module.places import TOLERANCE_MM, B, C, same_place, snapshot, to_world
from Testing.slicer_module.scenes import add, add_segmentation, add_transform, add_volume

either_side = pytest.mark.parametrize("follows", [False, True], ids=["ultrasound moves", "CT follows"])


@either_side
@pytest.mark.parametrize("fusion_on", ["ct", "ultrasound"])
def test_one_call_restores_the_fusion(logic, story, follows, fusion_on):
    if fusion_on == "ultrasound":
        story.fuse_by_moving_the_ultrasound()
    output, still = add_transform(B), story.moving if follows else story.ct
    before, fusion, place = snapshot(), util.arrayFromTransformMatrix(story.fusion), to_world(still)
    assert story.fusion_error_mm() > 10

    logic.register(story.fixed, story.moving, output, ct=story.ct, ctFollows=follows)
    once = snapshot()
    logic.register(story.fixed, story.moving, output, ct=story.ct, ctFollows=follows)
    assert story.fusion_error_mm() < TOLERANCE_MM
    assert story.error_mm() < TOLERANCE_MM
    assert same_place(to_world(still), place)
    assert np.array_equal(util.arrayFromTransformMatrix(story.fusion), fusion)
    assert snapshot()[0] == once[0] != before[0]


@either_side
@pytest.mark.parametrize("fusion_on", ["ct", "ultrasound"])
def test_undo_puts_everything_back_and_removes_what_was_created(logic, story, follows, fusion_on):
    if fusion_on == "ultrasound":
        story.fuse_by_moving_the_ultrasound()
    before = snapshot()
    logic.register(story.fixed, story.moving, ct=story.ct, ctFollows=follows)
    assert snapshot() != before
    logic.undo()
    assert snapshot() == before


def test_undo_keeps_later_edits_and_survives_deleted_nodes(logic, story):
    parent = add_transform(B, story.moving)
    logic.register(story.fixed, story.moving)
    util.updateTransformMatrixFromArray(story.fusion, C)
    slicer.mrmlScene.RemoveNode(parent)
    logic.undo()
    assert story.moving.GetParentTransformNode() is None
    assert same_place(to_world(story.ct), C)


def test_what_is_attached_to_the_ct_follows_it_and_a_tracked_tool_does_not(logic, story):
    kinds = ("vtkMRMLSegmentationNode", "vtkMRMLMarkupsFiducialNode", "vtkMRMLModelNode")
    loose, fused = [add(kind) for kind in kinds], [add(kind) for kind in kinds]
    for node in fused:
        node.SetAndObserveTransformNodeID(story.fusion.GetID())
    tool, output = add("vtkMRMLModelNode"), add_transform()
    add_transform(B, tool)

    for moving in (story.moving, add_volume(story.pair.moving.moved(C), "later")):
        loose.append(add("vtkMRMLMarkupsLineNode"))
        to_ct = {node: np.linalg.solve(to_world(story.ct), to_world(node)) for node in loose + fused}
        ct_before = to_world(story.ct)
        logic.register(story.fixed, moving, output, ct=story.ct, ctFollows=True)
        assert not same_place(to_world(story.ct), ct_before)
        assert all(same_place(to_world(node), to_world(story.ct) @ pose) for node, pose in to_ct.items())
        assert same_place(to_world(tool), B)


@either_side
def test_a_segmentation_of_the_moving_volume_stays_on_it(logic, story, follows):
    drawn = add_segmentation(story.pair.moving.voxels > 100, story.moving)
    add_transform(B, story.moving)
    pose, output = np.linalg.solve(to_world(story.moving), to_world(drawn)), add_transform()
    for _press in range(2):
        logic.register(story.fixed, story.moving, output, ct=story.ct, ctFollows=follows)
        assert same_place(to_world(drawn), to_world(story.moving) @ pose)


def test_the_next_volume_reuses_the_output_and_the_earlier_one_stays_aligned(logic, story):
    output = add_transform()
    logic.register(story.fixed, story.moving, output)
    later = add_volume(story.pair.moving.moved(C), "later")
    before = snapshot()
    logic.register(story.fixed, later, output)
    assert later.GetParentTransformNode() is output
    assert story.pair.error_mm(to_world(later) @ C) < TOLERANCE_MM
    assert story.error_mm() < TOLERANCE_MM
    logic.undo()
    assert snapshot() == before


def test_the_last_moving_volume_can_be_the_next_reference(logic, story):
    output = add_transform()
    logic.register(story.fixed, story.moving, output)
    back = add_volume(story.pair.fixed, "probe moved back")
    logic.register(story.moving, back, output)
    assert story.error_mm() < TOLERANCE_MM
    assert story.pair.error_mm(np.linalg.solve(to_world(back), to_world(story.moving))) < TOLERANCE_MM


def test_changing_sides_with_one_output_keeps_the_fusion(logic, story):
    output = add_transform()
    for follows in (False, True, False, True):
        logic.register(story.fixed, story.moving, output, ct=story.ct, ctFollows=follows)
        assert story.fusion_error_mm() < TOLERANCE_MM
        assert story.error_mm() < TOLERANCE_MM


def test_adjusting_the_fusion_afterwards_moves_both_ultrasound_volumes(logic, story):
    story.fuse_by_moving_the_ultrasound()
    logic.register(story.fixed, story.moving)
    util.updateTransformMatrixFromArray(story.fusion, B)
    assert story.error_mm() < TOLERANCE_MM
