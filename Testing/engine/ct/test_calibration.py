import numpy as np
import pytest

from benchmarks.ct_calibrate import BARS, Sample, fit, read
from usreg.trust.ct import VOLUME_BARS


def sample(kind, error_mm, **changes):
    signs = dict.fromkeys(("overlap", "similarity", "score", "phase_change", "comeback", "worst_frame"), 0.6)
    signs["recurrence"] = 1.0
    signs |= dict.fromkeys(("similarity_before", "near_rival", "far_rival"), 0.2)
    signs |= dict.fromkeys(("scatter", "stretch", "deformation_gain", "bending_gain"), 0.03)
    signs |= dict.fromkeys(("scale", "deformation_mm", "wander_mm", "drift_mm", "phase_spread_mm"), 1.0)
    return Sample(kind, False, error_mm, signs | changes)


def test_the_bars_stop_a_wrong_result_at_the_least_cost_and_cover_the_errors():
    errors, scores = np.linspace(0.5, 1.5, 40), np.linspace(0.4, 0.7, 40)
    right = [sample("beat", error, score=score) for error, score in zip(errors, scores, strict=True)]
    right.append(sample("same phase", 1, comeback=None))
    wrong = sample("spacing", 8, score=0.55, deformation_gain=0.04)
    assert wrong.passes(fit(right, VOLUME_BARS))
    bars = fit([*right, wrong], VOLUME_BARS)
    assert not wrong.passes(bars)
    assert all(one.passes(bars) for one in right[1:])
    assert 37 <= sum(one.error_mm <= one.expected_mm(bars) for one in right) < 41


@pytest.mark.parametrize("form", BARS)
def test_the_shipped_bars_are_those_that_the_calibration_gives(form):
    measured = read()[form]
    assert fit(measured, BARS[form]) == BARS[form]
    assert max(one.error_mm for one in measured if one.passes(BARS[form])) <= 5
