from pathlib import Path

import numpy as np
import pytest
import torch

import usreg
from usreg.cli import main
from usreg.compute import rigid
from usreg.ct.biplane import twist_map
from usreg.ct.inputs import as_echo_planes
from usreg.ct.points import write_points
from usreg.files import read_transform, write_volume
from usreg.simulation import Pair, Scanner
from usreg.simulation.poses import motion


def turned(degrees):
    return motion(np.array([0, 0, float(degrees)]), np.zeros(3))


@pytest.fixture(scope="module")
def second(chest, image_view):
    """As scanned, before its header turns it."""
    return chest.view(np.linalg.inv(image_view.moving_to_fixed) @ turned(60), Scanner(), True, 200, 1).fixed


def test_both_planes_are_placed(chest, image_view, second, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, volume in {"a": image_view.fixed, "b": second.moved(turned(60)), "ct": chest.ct}.items():
        write_volume(volume, f"{name}.nrrd")
    write_points(chest.esophagus, Path("line.mrk.json"))
    command = "locate a.nrrd ct.nrrd --second-plane b.nrrd --esophagus line.mrk.json --same-phase -o found.tfm"
    assert main(command.split()) == 0
    for plane in (image_view.fixed, second.moved(turned(60))):
        assert Pair(plane, chest.ct, image_view.moving_to_fixed).error_mm(read_transform("found.tfm")) < 1.5


def test_a_wrong_angle_between_the_planes_is_not_trusted(chest, image_view, second):
    planes = [image_view.fixed, second.moved(turned(-60))]
    assert not usreg.locate(planes, chest.ct, esophagus=chest.esophagus, same_phase=True).trusted


def test_a_loop_of_pairs_is_a_pair_of_loops(image_view, second):
    one, other = image_view.fixed, second.moved(turned(60))
    for given in ([[one, other]] * 3, [[one] * 3, [other] * 3]):
        assert [list(plane) for plane in as_echo_planes(given)] == [[0, 1, 2]] * 2
    with pytest.raises(usreg.InputError, match="must share one frame"):
        usreg.locate([one, other.moved(motion(np.zeros(3), np.array([30.0, 0, 0])))], image_view.moving)


def test_a_twist_is_the_same_motion_in_another_frame():
    to_new, twist = (
        rigid.from_twist(torch.tensor([0.5, -1, 0.8, 7, -3, 5])),
        torch.tensor([1, 2, -1, 30, 10, -20]) / 1e3,
    )
    moved = rigid.from_twist(twist_map(to_new) @ twist)
    torch.testing.assert_close(moved, to_new @ rigid.from_twist(twist) @ rigid.invert(to_new), atol=1e-4, rtol=0)
