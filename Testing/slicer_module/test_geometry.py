"""The two volumes overlay in world space, whatever transforms and axes they come with."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from slicer import util

import usreg
from Testing.slicer_module.places import TOLERANCE_MM, A, B, C, rigid, same_place, snapshot, to_world
from Testing.slicer_module.scenes import add_transform, add_volume, add_warp


def test_the_output_holds_the_result_and_the_moving_volume(logic, story):
    output = add_transform()
    result = logic.register(story.fixed, story.moving, output)
    assert result.trusted
    assert story.moving.GetParentTransformNode() is output
    assert np.allclose(util.arrayFromTransformMatrix(output), result.moving_to_fixed)
    assert story.error_mm() < TOLERANCE_MM


@pytest.mark.parametrize(
    "arrange",
    [
        lambda fixed, moving, output: add_transform(A, fixed),
        lambda fixed, moving, output: add_transform(B, moving),
        lambda fixed, moving, output: add_transform(B, fixed, moving),
        lambda fixed, moving, output: add_transform(C, add_transform(A, fixed), add_transform(B, moving)),
        lambda fixed, moving, output: add_transform(B, output),
        lambda fixed, moving, output: moving.SetAndObserveTransformNodeID(output.GetID()),
        lambda fixed, moving, output: add_transform(B, moving).SetAndObserveTransformNodeID(output.GetID()),
    ],
    ids=["fixed", "moving", "shared", "chains", "output", "output is parent", "output is grandparent"],
)
def test_parent_transforms_and_a_second_press(logic, story, arrange):
    output = add_transform(C)
    arrange(story.fixed, story.moving, output)
    before, fixed_to_world = snapshot(), to_world(story.fixed)
    result = logic.register(story.fixed, story.moving, output)
    assert story.error_mm() < TOLERANCE_MM
    assert story.pair.error_mm(result.moving_to_fixed) < TOLERANCE_MM
    assert same_place(to_world(story.fixed), fixed_to_world)
    logic.undo()
    assert snapshot() == before

    logic.register(story.fixed, story.moving, output)
    once = to_world(story.moving)
    again = logic.register(story.fixed, story.moving, output)
    assert np.allclose(to_world(story.moving), once, atol=0.01)
    assert again.rotation_deg == pytest.approx(25, abs=1.5)


@pytest.mark.parametrize("calibration", [np.diag([0.5, 0.8, 2, 1]), np.diag([1, -1, 1, 1])], ids=["scale", "mirror"])
def test_a_parent_that_calibrates_the_image(logic, story, calibration):
    moving = add_volume(story.pair.moving.moved(np.linalg.inv(calibration)), "uncalibrated")
    add_transform(B @ calibration, moving)
    output = add_transform()
    for _press in range(2):
        logic.register(story.fixed, moving, output)
        assert story.pair.error_mm(to_world(moving) @ np.linalg.inv(calibration)) < TOLERANCE_MM


@pytest.mark.parametrize("held", ["fixed", "ct"])
@pytest.mark.parametrize("follows", [False, True])
def test_an_output_that_holds_the_fusion_is_refused(logic, story, held, follows):
    if held == "fixed":
        story.fuse_by_moving_the_ultrasound()
    before = snapshot()
    options = {"ct": story.ct, "ctFollows": True} if follows else {}
    with pytest.raises(usreg.InputError, match=f'"fusion" holds "{getattr(story, held).GetName()}"'):
        logic.register(story.fixed, story.moving, story.fusion, **options)
    assert snapshot() == before


def test_an_earlier_output_that_the_user_put_above_the_fixed_volume_is_refused(logic, story):
    output = add_transform()
    logic.register(story.fixed, story.moving, output)
    story.fixed.SetAndObserveTransformNodeID(output.GetID())
    with pytest.raises(usreg.InputError, match='holds "reference"'):
        logic.register(story.fixed, story.moving, output)


@pytest.mark.parametrize("role", ["fixed", "moving"])
def test_a_non_linear_parent_is_refused_by_name(logic, story, role):
    add_warp(add_transform(B, getattr(story, role)), "breathing")
    with pytest.raises(usreg.InputError, match='non-linear transform "breathing"'):
        logic.register(story.fixed, story.moving, add_transform())


def test_flipped_permuted_oblique_far_and_coarser_axes(logic, story):
    source = story.pair.moving
    voxels = source.voxels.transpose(2, 0, 1)[:, ::-1, ::2]
    new_to_old = np.array([[0, 0, 1, 0], [2, 0, 0, 0], [0, -1, 0, source.voxels.shape[0] - 1], [0, 0, 0, 1]])
    header = rigid(130, (3, -1, 2), (900, -1500, 400))
    moving = add_volume(usreg.Volume(voxels, header @ source.voxel_to_world @ new_to_old), "odd")
    logic.register(story.fixed, moving, add_transform())
    assert story.pair.error_mm(to_world(moving) @ header) < TOLERANCE_MM


def test_a_direction_that_rounding_left_non_orthonormal(logic, story):
    rounded = (A @ story.pair.moving.voxel_to_world).round(3)
    moving = add_volume(usreg.Volume(story.pair.moving.voxels, rounded), "rounded")
    logic.register(story.fixed, moving, add_transform())
    assert story.pair.error_mm(to_world(moving) @ A) < TOLERANCE_MM


def test_the_saved_result_aligns_when_slicer_opens_it(logic, story, tmp_path):
    logic.register(story.fixed, story.moving).save(tmp_path / "probe.tfm")
    loaded = slicer.modules.transforms.logic().AddTransform(str(tmp_path / "probe.tfm"), slicer.mrmlScene)
    story.moving.SetAndObserveTransformNodeID(loaded.GetID())
    assert story.error_mm() < TOLERANCE_MM


def test_the_output_saved_by_slicer_aligns_in_simpleitk(logic, story, tmp_path):
    output = add_transform()
    logic.register(story.fixed, story.moving, output)
    storage = slicer.vtkMRMLTransformStorageNode()
    storage.SetFileName(str(tmp_path / "probe.tfm"))
    assert storage.WriteData(output)
    fixed_point = np.array([10.0, -15.0, 60.0, 1.0])
    flip = np.array([-1, -1, 1])
    found = sitk.ReadTransform(str(tmp_path / "probe.tfm")).TransformPoint(fixed_point[:3] * flip) * flip
    assert np.linalg.norm(found - np.linalg.solve(story.pair.moving_to_fixed, fixed_point)[:3]) < TOLERANCE_MM


def test_an_untrusted_result_leaves_the_scene_as_it_was(logic, story):
    story.spoil_moving()
    output = add_transform(B)
    before = snapshot()
    assert not logic.register(story.fixed, story.moving, output).trusted
    assert snapshot() == before
