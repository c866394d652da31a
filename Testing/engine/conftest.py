"""Fixtures for the tests of the commands."""

import pytest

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
