"""Small recordings for the tests of training."""

import numpy as np
import pytest
import torch

from training.thesis.simulated import simulated_frames
from usreg.files import write_volume


@pytest.fixture(scope="session")
def patients(tmp_path_factory):
    """A folder of three patients with two recordings each, in several formats."""
    data = tmp_path_factory.mktemp("patients")
    for number, ending in enumerate((".nrrd", ".nii.gz", ".mha")):
        for n, (volume, _) in enumerate(simulated_frames(number, "end-diastole", 48, torch.device("cpu"))[:2]):
            write_volume(volume, data / f"patient-{number}" / f"recording-{n}{ending}")
    return data


@pytest.fixture
def rng():
    return np.random.default_rng(0)
