"""Trusted or not, and why. The two sets of coefficients are printed by `python -m benchmarks.calibrate`."""

from math import exp, hypot, inf, log
from typing import NamedTuple

# The log odds that the pose is the right one, and the log of the error in working voxels that it stays under.
ODDS = {
    "one": -21.79,
    "agreement": 13.19,
    "log misfit": -1.29,
    "balance": 14.16,
    "detail": 14.34,
    "log fitting_patches": 1.4,
    "deformation": -3.82,
    "log last_step": -2.43,
}
ERROR = {"one": 1.06, "log scatter": 1.0, "log misfit": 0.4, "log clarity": -0.98, "log last_step": -0.07}
FLOORS = {"misfit": 0.05, "scatter": 0.05, "last_step": 0.1, "clarity": 0.05, "fitting_patches": 1.0}
USUAL_SWAY = 6.0
"""Between two phases the heart as a whole moves about this many times as far as its patches slip on each other.
A reference heartbeat shows its own figure."""

LEAST_ODDS = 1.0
CLEAR_ODDS = 5.0
"""Below this the mirror image is tried too: a heart is symmetric enough to half fit its own."""
LEAST_OVERLAP = 0.15
LEAST_FIRMNESS = 0.08
LEAST_LEAD = 0.05
FEWEST_INLIERS = 3.0
MOST_SPLIT = 0.12
MOST_DISAGREEMENT = 1.6
MOST_ERROR = 0.8
"""As a share of the largest error that counts as right."""


class Verdict(NamedTuple):
    trusted: bool
    reason: str
    expected_error_mm: float


def terms(signs: dict[str, float]) -> dict[str, float]:
    return {"one": 1.0, **signs, **{f"log {name}": log(max(signs[name], 0) + floor) for name, floor in FLOORS.items()}}


def weigh(signs: dict[str, float], coefficients: dict[str, float]) -> float:
    values = terms(signs)
    return sum(values[name] * weight for name, weight in coefficients.items())


def judge(signs: dict[str, float], spacing_mm: float, limit_mm: float) -> Verdict:
    """`spacing_mm` is that of the working grid. Only a search at any rotation gives a lead and inliers."""
    expected = spacing_mm * hypot(
        exp(min(weigh(signs, ERROR), 4)), signs.get("sway", USUAL_SWAY) * signs["deformation"]
    )
    if weigh(signs, ODDS) < LEAST_ODDS or signs.get("inliers", FEWEST_INLIERS) < FEWEST_INLIERS:
        if signs["similarity"] < 0.2:
            reason = (
                "The volumes show no structure in common. Check the probe's contact and the gain, "
                "and move it back towards the reference view."
            )
        else:
            reason = (
                "No rigid motion makes the volumes fit. Use the same cardiac phase, or a sequence, and check "
                "that both show the same part of the same patient and that neither is mirrored."
            )
        return Verdict(False, reason, max(expected, limit_mm))
    if signs.get("mirror_odds", -inf) > weigh(signs, ODDS):
        reason = "One volume fits the other better when mirrored. Check the axis directions in the files' headers."
    elif signs["overlap"] < LEAST_OVERLAP:
        reason = f"The volumes overlap by only {signs['overlap']:.0%}. Move the probe back towards the reference view."
    elif signs["clarity"] * signs["balance"] < LEAST_FIRMNESS:
        reason = "What the volumes share could turn or slide and look the same. Bring more of the heart into view."
    elif signs["split"] > MOST_SPLIT:
        reason = (
            "One part of the volumes fits and another contradicts it. Mask out whatever does not move with the heart."
        )
    elif signs.get("lead", 1) < LEAST_LEAD:
        reason = "Two different poses fit about equally well. Move the probe back towards the reference view."
    elif signs["disagreement"] > MOST_DISAGREEMENT or expected > MOST_ERROR * limit_mm:
        reason = (
            f"The fit is loose, and may be off by {max(expected, signs['disagreement'] * spacing_mm):.1f} mm. Use the "
            "same cardiac phase, or a sequence, and a clearer view that overlaps the reference more."
        )
    else:
        return Verdict(True, "The anatomy fits closely where the volumes overlap.", expected)
    return Verdict(False, reason, max(expected, limit_mm))


def is_clear(signs: dict[str, float], verdict: Verdict, limit_mm: float) -> bool:
    """So far inside every limit that a more thorough look would change nothing."""
    return (
        verdict.trusted
        and verdict.expected_error_mm < 0.5 * limit_mm
        and weigh(signs, ODDS) > CLEAR_ODDS
        and signs["clarity"] * signs["balance"] > 1.6 * LEAST_FIRMNESS
        and signs.get("lead", 1) > 0.3
        and signs["last_step"] < 0.25
    )
