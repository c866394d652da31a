"""Segmentations and ROIs select the voxels that the user sees inside them."""

import numpy as np
import pytest
from slicer import util

import usreg
from Testing.slicer_module.places import TOLERANCE_MM, B, same_place, to_world
from Testing.slicer_module.scenes import add, add_roi, add_segmentation, add_transform, add_volume
from USVolumeRegistrationLib.scene.esophagus import checkEsophagus, esophagusPoints
from USVolumeRegistrationLib.scene.request import Request


def points(volume):
    """Where the non-zero voxels are, as rows."""
    return np.argwhere(volume.voxels)[:, ::-1] @ volume.voxel_to_world[:3, :3].T + volume.voxel_to_world[:3, 3]


def moving_mask(story, node):
    return Request(story.fixed, story.moving, movingMask=node).arguments()["moving_mask"]


def test_a_segmentation_under_a_transform(story):
    selected = np.zeros_like(story.pair.moving.voxels)
    selected[20:50, 30:40, 10:70] = 1
    node = add_segmentation(selected, story.moving)
    add_transform(B, node, story.moving)
    expected = points(usreg.Volume(selected, story.pair.moving.voxel_to_world))
    assert np.allclose(points(moving_mask(story, node)), expected)


@pytest.mark.parametrize("inside_out", [False, True])
def test_a_turned_roi(story, inside_out):
    roi = add_roi(np.linalg.solve(B, (5, -5, 60, 1))[:3], (20, 30, 50))
    roi.SetInsideOut(inside_out)
    add_transform(B, roi)
    mask = moving_mask(story, roi)
    inside = points(usreg.Volume(mask.voxels != inside_out, mask.voxel_to_world))
    assert all(roi.IsPointInROIWorld(point) != inside_out for point in inside)
    assert len(inside) * mask.spacing.prod() == pytest.approx(20 * 30 * 50, rel=0.05)


def test_a_mask_that_selects_nothing_is_refused(logic, story):
    for node in (add("vtkMRMLSegmentationNode", "box"), add_roi((900, 0, 0), (10, 10, 10))):
        with pytest.raises(usreg.InputError, match='"box" selects nothing of "reference"'):
            logic.register(story.fixed, story.moving, fixedMask=node)


def test_a_mask_keeps_a_misleading_part_out_and_goes_with_its_volume(logic, story):
    voxels = story.pair.moving.voxels.copy()
    usable = np.zeros(voxels.shape, bool)
    usable[:, :, : voxels.shape[2] // 2] = True
    util.updateVolumeFromArray(story.moving, np.where(usable, voxels, story.pair.fixed.voxels))
    mask = add_segmentation(usable, story.moving)
    roi, output = add_roi((0, 0, 60), (300, 300, 300)), add_transform()
    for _press in range(2):
        result = logic.register(story.fixed, story.moving, output, movingMask=mask, fixedMask=roi)
        assert result.trusted
        assert story.error_mm() < TOLERANCE_MM
        assert same_place(to_world(mask), to_world(story.moving))
        assert same_place(to_world(roi), np.eye(4))


def test_a_label_map_as_a_mask_and_one_of_its_labels_as_the_esophagus(story):
    labels = np.zeros_like(story.pair.moving.voxels)
    labels[20:50, 30:40, 10:70], labels[10:60, 5, 5] = 1, 5
    grid = story.pair.moving.voxel_to_world
    node = add_volume(usreg.Volume(labels, grid), "labels", "vtkMRMLLabelMapVolumeNode")
    assert np.allclose(points(moving_mask(story, node)), points(usreg.Volume(labels, grid)))
    with pytest.raises(usreg.InputError, match="Choose the segment"):
        checkEsophagus(node, "")
    assert np.allclose(esophagusPoints(node, "5")[:, :3], points(usreg.Volume(labels == 5, grid)))
