"""Every kind of volume node either registers or is refused with its name and the cause."""

import numpy as np
import pytest
import slicer
from slicer import util

import usreg
from Testing.slicer_module.places import TOLERANCE_MM, snapshot, to_world
from Testing.slicer_module.scenes import add, add_transform
from usreg.files import write_volume
from USVolumeRegistrationLib.scene.request import Request

SCALAR, VECTOR = "vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode"


def variant(story, convert, class_name):
    volume = story.pair.moving
    return util.addVolumeFromArray(convert(volume.voxels), volume.voxel_to_world, "variant", class_name)


@pytest.mark.parametrize(
    ("convert", "class_name"),
    [
        pytest.param(lambda v: v.astype(np.uint16) * 257, SCALAR, id="uint16"),
        pytest.param(lambda v: v.astype(np.int16), SCALAR, id="int16"),
        pytest.param(lambda v: v / np.float32(255), SCALAR, id="float 0..1"),
        pytest.param(lambda v: v.astype(np.float64), SCALAR, id="double 0..255"),
        pytest.param(lambda v: np.where(v > 0, v, np.float32("nan")), SCALAR, id="NaN outside"),
        pytest.param(lambda v: np.where(v > 0, v, np.int16(-1)), SCALAR, id="-1 outside"),
        pytest.param(lambda v: np.where(v > 0, v, np.uint8(255)), SCALAR, id="255 outside"),
        pytest.param(lambda v: np.stack([v] * 3, -1), VECTOR, id="RGB"),
        pytest.param(lambda v: np.stack([v, v, v, np.full_like(v, 255)], -1), VECTOR, id="RGBA"),
    ],
)
def test_other_ways_to_store_grey(logic, story, convert, class_name):
    moving = variant(story, convert, class_name)
    logic.register(story.fixed, moving, add_transform())
    assert story.error_mm(moving) < TOLERANCE_MM


@pytest.mark.parametrize(
    ("convert", "class_name", "cause"),
    [
        pytest.param(lambda v: v // 64, "vtkMRMLLabelMapVolumeNode", "label map", id="label map node"),
        pytest.param(lambda v: v // 64, SCALAR, "label map", id="labels in a scalar node"),
        pytest.param(lambda v: v[48:49], SCALAR, "2D image", id="one slice"),
        pytest.param(np.zeros_like, SCALAR, "empty|constant", id="zeros"),
        pytest.param(lambda v: np.stack([v, v // 2, v], -1), VECTOR, "colour", id="Doppler"),
    ],
)
def test_what_is_not_a_grey_ultrasound_volume(logic, story, convert, class_name, cause):
    moving = variant(story, convert, class_name)
    before = snapshot()
    with pytest.raises(usreg.InputError, match=f"variant.*({cause})"):
        logic.register(story.fixed, moving)
    assert snapshot() == before


def test_a_ct_as_ultrasound(logic, story):
    story.ct.SetName("chest")
    with pytest.raises(usreg.InputError, match=r"chest.*CT"):
        logic.register(story.fixed, story.ct)


def test_a_node_without_voxels(logic, story):
    with pytest.raises(usreg.InputError, match='"blank" has no voxels'):
        logic.register(story.fixed, add(SCALAR, "blank"))


def test_the_voxels_are_left_alone(logic, story):
    logic.register(story.fixed, story.moving)
    assert np.array_equal(util.arrayFromVolume(story.moving), story.pair.moving.voxels)


def test_the_current_position_is_passed_between_the_probe_frames(story):
    add_transform(to_world(story.ct), story.fixed)
    add_transform(to_world(story.ct) @ story.pair.moving_to_fixed, story.moving)
    assert "initial" not in Request(story.fixed, story.moving).arguments()
    initial = Request(story.fixed, story.moving, fromCurrentPosition=True).arguments()["initial"]
    assert story.pair.error_mm(initial) < 1e-6


def test_a_plus_sweep_that_slicer_has_stacked_is_refused(logic, story, tmp_path):
    write_volume(story.pair.moving, tmp_path / "sweep.igs.mha")
    stacked = slicer.modules.volumes.logic().AddArchetypeVolume(str(tmp_path / "sweep.igs.mha"), "sweep", 0)
    with pytest.raises(usreg.InputError, match='"sweep" is a PLUS sequence'):
        logic.register(story.fixed, stacked)
