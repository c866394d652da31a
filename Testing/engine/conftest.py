"""Fixtures for the tests of the commands."""

import pytest

from Testing.engine.loops import heartbeat, live, write_loop
from Testing.engine.samples import speckle
from usreg import Volume
from usreg.files import write_volume


@pytest.fixture
def volumes(tmp_path, monkeypatch, simulated_pair):
    """A working folder with fixed.nrrd, moving.nrrd, and noise.nrrd, which matches nothing."""
    monkeypatch.chdir(tmp_path)
    fixed = simulated_pair.fixed
    write_volume(fixed, "fixed.nrrd")
    write_volume(simulated_pair.moving, "moving.nrrd")
    write_volume(Volume(speckle(fixed.voxels.shape), fixed.voxel_to_world), "noise.nrrd")
    return tmp_path


@pytest.fixture
def loops(tmp_path, monkeypatch):
    """A working folder with beat.seq.nrrd, and turned.seq.nrrd, a beat after the probe moved. Gives its frames."""
    monkeypatch.chdir(tmp_path)
    turned = live()[8:]
    write_loop("beat.seq.nrrd", heartbeat())
    write_loop("turned.seq.nrrd", [frame.volume for frame in turned])
    return turned
