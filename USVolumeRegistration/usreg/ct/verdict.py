"""Whether a pose in the CT is to be trusted, and why."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.backend import to_floats
from usreg.ct import echo_model
from usreg.ct.probe import Probe
from usreg.ct.signs import Finding
from usreg.result import Registration
from usreg.verdict import Verdict


class Bars(NamedTuple):
    """What a trusted pose must reach."""

    score: float
    lead: float
    """Over the mean of the best near and far rivals."""
    firmness: float
    """That lead, for each mm of scatter."""
    error_mm: float
    """What nine simulated results in ten stay under, at a firmness of 1. It falls with the square root."""


VOLUME_BARS = Bars(0.24, 0.06, 1.4, 3.8)
IMAGE_BARS = Bars(0.22, 0.05, 0.68, 3.0)
SLICE_BARS = Bars(0.26, 0.09, 1.15, 2.2)
NETWORK_GAP_MM = 2.5
LIMIT_MM = 5.0
"""The largest error that counts as right."""


def first_trusted(
    search: Callable[[Tensor], Tensor],
    examine: Callable[[Tensor, Tensor], list[Finding]],
    bars: Bars,
    device: torch.device,
) -> Finding:
    """Search with each set of typical weights in turn, until the best finding is trusted.

    Each attempt keeps the earlier ones' poses, as answers and as rivals.
    """
    poses, findings = [], []
    for weights in echo_model.TYPICAL.values():
        typical = to_floats(np.array(weights), device)
        poses.append(search(typical))
        findings += examine(torch.cat(poses), typical)
        best = max(findings, key=lambda finding: finding.signs["score"])
        if judge(best.signs, bars).trusted:
            break
    return best


def judge(signs: dict[str, float], bars: Bars) -> Verdict:
    score, gap = signs["score"], signs.get("network_gap_mm", 0)
    lead = score - (signs["near_rival"] + (signs["far_rival"] or signs["near_rival"])) / 2
    firmness = max(lead, 1e-3) / (signs["scatter"] + 1e-3)
    expected = bars.error_mm / firmness**0.5 + gap
    doubts = (
        (signs["overlap"] >= 0.5, "The CT covers too little of the sector. Use a CT of the whole heart."),
        (
            score >= bars.score,
            "The ultrasound does not look like the CT in any pose tried. "
            "Check the patient, the spacing, and the esophagus or first placement.",
        ),
        (
            lead >= bars.lead,
            "Another pose fits almost as well. Take a deeper or wider view, with more of the heart in it.",
        ),
        (
            firmness >= bars.firmness,
            "The view does not hold the pose firmly. Take one with more walls in it, at the CT's cardiac phase.",
        ),
        (
            signs.get("astray_mm", 0) <= 0,
            "The best pose puts the probe far from where it was said to be. Check the esophagus or first placement.",
        ),
        (gap <= NETWORK_GAP_MM, f"The network's pose is {gap:.1f} mm from the best fit. Leave out the weights."),
    )
    reason = next((doubt for passed, doubt in doubts if not passed), None)
    if reason is None:
        return Verdict(
            True, "The ultrasound agrees with the CT in this pose alone, if both show the same cardiac phase.", expected
        )
    return Verdict(False, reason, max(expected, LIMIT_MM))


def report(probe: Probe, finding: Finding, bars: Bars, started: float, device: str) -> Registration:
    matrix, centre = probe.to_world @ np.linalg.inv(finding.probe_to_ct), np.append(probe.tissue.mean(0), 1)
    verdict, seconds = judge(finding.signs, bars), time.perf_counter() - started
    return Registration.of(matrix, verdict, finding.signs, finding.probe_to_ct @ centre, seconds, device)
