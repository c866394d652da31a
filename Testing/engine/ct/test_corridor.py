"""`locate` with no esophagus."""

from dataclasses import replace

import numpy as np
import pytest

import usreg
from usreg import Volume
from usreg.ct.heart import likely_hearts
from usreg.simulation import Pair
from usreg.simulation.poses import motion

UPRIGHT = motion(np.array([-90.0, 0, 0]), np.array([20.0, 150, 650]))
"""Turns a procedural chest as a patient lies in RAS: the esophagus runs along z, behind the heart."""


def in_whole_body(ct):
    """With 50 cm of belly below it, a liver in that, and air around."""
    voxels = np.pad(ct.voxels, ((0, 0), (250, 0), (0, 0)), constant_values=-90)
    voxels[15:80, 130:215, 10:75] = 110
    shift = np.eye(4)
    shift[:3, 3] = -20, -270, -20
    return Volume(np.pad(voxels, 20, constant_values=-1000), ct.voxel_to_world @ shift)


def cut_behind_the_atrium(ct):
    voxels = ct.voxels.copy()
    voxels[:10] = -3024
    return replace(ct, voxels=voxels)


@pytest.mark.parametrize("field", [in_whole_body, cut_behind_the_atrium])
def test_the_heart_is_found_in_any_field_of_view(chest, field):
    assert np.linalg.norm(likely_hearts(field(chest.ct))[0] - chest.heart) < 30


@pytest.mark.parametrize(
    ("view", "field", "header"),
    [("volume_view", in_whole_body, np.eye(4)), ("image_view", cut_behind_the_atrium, UPRIGHT)],
)
def test_the_pose_is_found_from_the_ct_alone(chest, view, field, header, request):
    pair, ct = request.getfixturevalue(view), field(chest.ct).moved(header)
    result = usreg.locate(pair.fixed, ct, same_phase=view == "image_view")
    assert result.trusted
    assert Pair(pair.fixed, ct, pair.moving_to_fixed @ np.linalg.inv(header)).error_mm(result.moving_to_fixed) < 2


def test_a_ct_without_the_heart_is_not_trusted(chest, volume_view):
    body = in_whole_body(chest.ct)
    assert not usreg.locate(volume_view.fixed, replace(body, voxels=body.voxels[:, :275]), same_phase=True).trusted
