import json
from dataclasses import replace

import numpy as np
import pytest

import usreg
from Testing.engine.loops import write_loop
from usreg.cli import main
from usreg.files import write_volume
from usreg.scan.blend import blend
from usreg.scan.resample import resample
from usreg.scan.working_grid import Scan
from usreg.simulation import mean_error_mm
from usreg.simulation.poses import motion

HEADER = motion(np.array([70.0, -120, 30]), np.array([20.0, -40, 15]))


def panned(degrees, spin=0.0):
    return motion(np.array([0, degrees, 0.0]), np.zeros(3)) @ motion(np.array([0, 0, spin]), np.zeros(3))


@pytest.fixture(scope="module")
def views(procedure):
    """The second shares too little with the first, and is reached through the third."""
    poses = [panned(-35), panned(40, 100), panned(0, 200)]
    volumes = [procedure.scan(procedure.heart, pose, n) for n, pose in enumerate(poses)]
    truths = [np.linalg.solve(poses[0], pose) for pose in poses]
    return [volumes[0], volumes[1].moved(HEADER), volumes[2]], [truths[0], truths[1] @ np.linalg.inv(HEADER), truths[2]]


def error_mm(volume, found, truth):
    return mean_error_mm(volume, np.linalg.inv(found), np.linalg.inv(truth))


def correlation(one, other):
    """Where both have an echo."""
    seen = resample(one, other).voxels
    both = (seen > 0) & (other.voxels > 0)
    return np.corrcoef(seen[both], other.voxels[both])[0, 1]


def test_views_in_any_order_and_rotation_are_joined_and_a_stranger_is_left_out(procedure, views):
    volumes, truths = views
    stranger = procedure.scan(replace(procedure, seed=30).heart, np.eye(4), 0)
    mosaic = usreg.stitch([*volumes, stranger])
    assert [result.trusted for result in mosaic.registrations] == [True, True, True, False]
    assert np.array_equal(mosaic.registrations[0].moving_to_fixed, np.eye(4))
    for volume, result, truth in zip(volumes, mosaic.registrations, truths, strict=False):
        assert error_mm(volume, result.moving_to_fixed, truth) < 1
        assert correlation(mosaic.volume, volume.moved(truth)) > 0.9
    assert len(mosaic.frames) == 1 and mosaic.volume.voxels.dtype == np.uint8
    assert 1.8 < np.count_nonzero(mosaic.volume.voxels) / np.count_nonzero(volumes[0].voxels) < 2.6


def test_heartbeats_give_a_wide_heartbeat_in_the_phases_of_the_first(procedure, heartbeat, tmp_path):
    other = [procedure.scan(procedure.heart.at((n + 3) / 8), panned(28), n) for n in range(8)]
    names = [str(tmp_path / f"{name}.seq.nrrd") for name in ("first", "other", "wide")]
    write_loop(tmp_path / "first.seq.nrrd", heartbeat)
    write_loop(tmp_path / "other.seq.nrrd", other)
    assert main(["stitch", *names[:2], "-o", names[2]]) == 0
    wide = usreg.read_sequence(names[2])
    assert list(wide.times) == list(np.arange(8) / 8)
    for n, frame in enumerate(wide.frames):
        beyond = replace(frame, voxels=frame.voxels * (resample(heartbeat[0], frame).voxels == 0))
        assert np.argmax([correlation(beyond, volume.moved(panned(28))) for volume in other]) == (n - 3) % 8

    mixed = usreg.stitch([heartbeat, other[0]])
    assert error_mm(other[0], mixed.registrations[1].moving_to_fixed, panned(28)) < 1
    assert len(mixed.frames) == 1
    assert np.argmax([correlation(mixed.volume, volume) for volume in heartbeat]) == 3


def test_a_heartbeat_during_which_the_probe_moved_is_left_out(procedure, heartbeat):
    slipped = [procedure.scan(procedure.heart.at(n / 6), panned(10 if n < 3 else 22), n) for n in range(6)]
    assert usreg.stitch([heartbeat, slipped]).registrations[1].reason_code == "reference-moved"


def test_a_shadow_darkens_no_other_view_and_another_gain_leaves_no_seam():
    grey = np.random.default_rng(0).integers(110, 131, (48, 48, 48)).astype(np.uint8)
    first, shaded = usreg.Volume(np.pad(grey, 2), np.eye(4)), grey // 2
    shaded[:, 14:30, 4:20] = 3
    second = usreg.Volume(np.pad(shaded, 2), np.eye(4)).moved(motion(np.zeros(3), np.array([20.0, 0, 0])))
    (wide,) = blend([[Scan.of(first)], [Scan.of(second)]], first)
    grid = usreg.Volume(np.zeros((40, 40, 60), np.uint8), motion(np.zeros(3), np.full(3, 6.0)))
    assert abs(resample(wide, grid).voxels.mean(0) - 120).max() < 12


def test_the_command_names_what_it_left_out_and_writes_nothing_if_nothing_fits(procedure, views, tmp_path, capsys):
    stranger = procedure.scan(replace(procedure, seed=30).heart, np.eye(4), 0)
    a, c, odd, wide = (str(tmp_path / f"{name}.nrrd") for name in ("a", "c", "odd", "wide"))
    for volume, name in (views[0][0], a), (views[0][2], c), (stranger, odd):
        write_volume(volume, name)
    assert main(["stitch", a, odd, "-o", wide, "--json"]) == 3
    assert [result["trusted"] for result in json.loads(capsys.readouterr().out)] == [True, False]
    assert not (tmp_path / "wide.nrrd").exists()
    assert main(["stitch", a, odd, c, "-o", wide]) == 3
    assert f"{odd}: LEFT OUT" in capsys.readouterr().out
    assert correlation(usreg.read_volume(wide), views[0][2].moved(views[1][2])) > 0.9
    assert main(["stitch", a, c, "-o", c]) == 2


@pytest.mark.parametrize(("count", "words"), [(None, "expected a list"), (1, "from 2 to 32"), (33, "from 2 to 32")])
def test_the_number_of_recordings_is_checked(heartbeat, count, words):
    with pytest.raises(usreg.InputError, match=words):
        usreg.stitch(heartbeat[0] if count is None else [heartbeat[0]] * count)


def test_a_view_that_lies_aslant_is_blended_whole():
    """Only the rows that may hold its sector are resampled."""
    first = usreg.Volume(np.pad(np.full((20, 20, 20), 100, np.uint8), 2), np.eye(4))
    aslant = usreg.Volume(np.pad(np.full((70, 70, 70), 100, np.uint8), 2), np.eye(4)).moved(HEADER)
    (wide,) = blend([[Scan.of(first)], [Scan.of(aslant)]], first)
    assert (wide.voxels[resample(aslant, wide).voxels == 100] > 95).all()
    assert resample(wide, aslant).voxels[4:-4, 4:-4, 4:-4].min() > 95
