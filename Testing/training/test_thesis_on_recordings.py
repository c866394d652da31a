"""The shipped thesis weights on real anatomy under synthetic motion. `pytest -s` prints the figures."""

import numpy as np
import pytest

import usreg
from training.thesis.recordings import moved_copy
from usreg.compute.backend import CPU
from usreg.papers.thesis import ThesisEstimator
from usreg.scan.inputs import as_ultrasound
from usreg.simulation import mean_error_mm


@pytest.mark.parametrize("name", ["aortic-root-4d", "mitral-4d"])
def test_the_shipped_weights_beat_doing_nothing_on_real_echo(real_data, rng, name):
    frames, errors = usreg.read_sequence(real_data / f"echo/{name}.nii.gz").frames, []
    for n in range(12):
        fixed, moving, truth = moved_copy(as_ultrasound(frames[n % len(frames)], name), rng)
        found = ThesisEstimator(None, "bilateral", CPU).motion(fixed, moving)
        errors.append([mean_error_mm(fixed, matrix, truth) for matrix in (np.eye(4), found)])
    before, after = np.array(errors).T
    print(f"{name}: {before.mean():.2f} mm before, {after.mean():.2f} after, {(after < before).sum()} of 12 better")
    assert after.mean() < 0.8 * before.mean()
