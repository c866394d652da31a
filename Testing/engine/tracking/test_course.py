"""The probe's course, from fits that are made up, with known noise."""

import numpy as np
import pytest

from usreg.simulation.poses import direction, motion
from usreg.tracking.joint import from_twist, noise
from usreg.tracking.planes.course import Course

TISSUE = np.vstack([np.random.default_rng(0).normal((0, 0, 70), (30, 0, 25), (200, 3)).T, np.ones(200)])
NOISE = noise(TISSUE, 1.0)


def gap_mm(one, other):
    return np.linalg.norm((one - other) @ TISSUE, axis=0).mean()


def followed(fits, truths, rate_hz):
    """The errors and the lags, in mm."""
    shares = np.sin(np.pi * np.arange(len(fits)) / rate_hz * 68 / 60) ** 2
    course, errors = Course(fits[0], NOISE, shares[0], TISSUE), []
    for fit, share, truth in zip(fits[1:], shares[1:], truths[1:], strict=True):
        course.extend(fit, NOISE, share)
        errors.append((gap_mm(course.pose, truth), course.lag_mm))
    return np.array(errors).T


@pytest.mark.parametrize("rate_hz", [5, 30])
@pytest.mark.parametrize("seed", range(3))
def test_a_breath_is_followed_with_less_noise_than_the_fits_have(seed, rate_hz):
    rng = np.random.default_rng(seed)
    start, way = motion(rng.normal(0, 60, 3), rng.normal(0, 50, 3)), 4 * direction(rng)
    truths = [start @ motion(np.zeros(3), way * np.sin(np.pi * n / rate_hz / 4.2) ** 2) for n in range(12 * rate_hz)]
    fits = [truth @ from_twist(rng.multivariate_normal(np.zeros(6), NOISE)) for truth in truths]
    assert followed(fits, truths, rate_hz)[0].mean() < 0.85 * np.mean(list(map(gap_mm, fits, truths)))


@pytest.mark.parametrize("rate_hz", [5, 30])
def test_a_systole_at_a_wrong_phase_shows_as_lag_for_as_long_as_it_pulls_the_course_far(rate_hz):
    fits = [motion(np.zeros(3), np.array([0, 4.0 * (2 <= n / rate_hz < 2.2), 0])) for n in range(3 * rate_hz)]
    errors, lags = followed(fits, [np.eye(4)] * len(fits), rate_hz)
    assert errors.max() > 1.5 and (errors < 2 + lags).all() and (lags[errors > 3] > 2).all()


@pytest.mark.parametrize("rate_hz", [5, 30])
def test_it_catches_up_with_the_operator_within_a_second(rate_hz):
    truths = [motion(np.array([0, np.clip(n / rate_hz - 2, 0, 0.4) * 25, 0]), np.zeros(3)) for n in range(5 * rate_hz)]
    assert followed(truths, truths, rate_hz)[0, round(3.4 * rate_hz) :].max() < 1.5
