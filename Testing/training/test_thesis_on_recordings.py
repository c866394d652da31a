"""The shipped thesis weights on real anatomy under synthetic motion."""

import numpy as np
import pytest

from benchmarks.thesis import real
from usreg.compute.backend import CPU
from usreg.papers.thesis import ThesisEstimator


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("name", ["aortic-root-4d", "mitral-4d"])
def test_the_shipped_weights_halve_the_error_on_real_echo(name):
    estimator = ThesisEstimator(None, "bilateral", CPU)
    errors = [[p.error_mm(matrix) for matrix in (np.eye(4), estimator.motion(p.fixed, p.moving))] for p in real(name)]
    before, after = np.mean(errors, 0)
    assert after < 0.5 * before
