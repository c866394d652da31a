"""Whether a pose in the CT is to be trusted, and why."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg import rigid
from usreg.backend import to_array, to_floats
from usreg.ct import echo_model
from usreg.ct.cascade import Scene
from usreg.ct.probe import Probe
from usreg.result import Registration
from usreg.verdict import Verdict
from usreg.volume import Volume

NUDGE_MM = 5.5
NEAR_MM, FAR_MM = 4.5, 10.0
"""A pose beyond the first distance is another answer. Beyond the second it is another place in the heart."""
AS_GOOD = 0.02
"""Neighbouring poses that score about this much less than the best are as likely, and the answer is their mean."""


class Finding(NamedTuple):
    probe_to_ct: np.ndarray
    signs: dict[str, float]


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


def measure(scene: Scene, ct: Volume, poses: Tensor, typical: Tensor, start: Tensor) -> Finding:
    """The signs of the best of the final `poses`. `start` is the pose before any search."""
    level, plan = scene.levels[-1], scene.plan
    fit = level.fit(typical, torch.cat([poses, start[None]]))
    leader = int(fit.score[:-1].argmax())

    # In these coordinates a twist of length 1 moves the sector by 1 mm RMS.
    free = level.free
    to_twist = rigid.identity(6, poses.device)[:, free]
    to_twist = to_twist @ torch.linalg.inv(torch.linalg.cholesky(level.metric[free, free])).T
    stiffness, directions = torch.linalg.eigh(to_twist.T @ fit.hessian[leader] @ to_twist)
    twists = (to_twist @ directions).T
    # The scatter of the neighbourhoods' own pulls gives the pose's covariance, whatever its cause.
    shifts = twists @ level.pooled(fit.pulls[leader]) / stiffness[:, None]

    nudges = torch.cat([twists[: plan.nudges], -twists[: plan.nudges]]) * NUDGE_MM
    _, around = level.refine(typical, poses[leader] @ rigid.from_twist(nudges), plan.nudge_steps)
    own = fit.poses[:-1], fit.score[:-1], fit.similarity[:-1]
    tried, scores, similarities = map(torch.cat, zip(own, *(other[:3] for other in around), strict=True))
    best = scores.argmax(0, keepdim=True)
    likely = (scores / AS_GOOD).where(scene.distances(tried[best], tried)[0] < 8, -torch.inf).softmax(0)
    mean = tried[best] + torch.tensordot(likely, tried - tried[best], 1)
    gaps = scene.distances(mean, tried)[0]
    signs = {
        "score": scores.amax(),
        "near_rival": (scores * (gaps > NEAR_MM)).amax(),
        "far_rival": (scores * (gaps > FAR_MM)).amax(),
        "scatter": shifts.norm(),
        "similarity": similarities[best][0],
        "similarity_before": fit.similarity[-1],
    }
    values = dict(zip(signs, torch.stack(list(signs.values())).tolist(), strict=True))
    pose = to_array(mean[0]).astype(np.float64)
    left, _, right = np.linalg.svd(pose[:3, :3])
    pose[:3, :3] = left @ right
    to_voxel = np.linalg.inv(ct.voxel_to_world) @ pose
    voxels = scene.probe.tissue @ to_voxel[:3, :3].T + to_voxel[:3, 3]
    values["overlap"] = float(((voxels >= -0.5) & (voxels < np.array(ct.voxels.shape[::-1]) - 0.5)).all(1).mean())
    return Finding(pose, values)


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
    matrix, signs = probe.to_world @ np.linalg.inv(finding.probe_to_ct), finding.signs
    centre = np.append(probe.tissue.mean(0), 1)
    return Registration(
        matrix,
        *judge(signs, bars),
        rotation_deg=float(np.degrees(np.arccos(np.clip((np.trace(matrix) - 2) / 2, -1, 1)))),
        shift_mm=float(np.linalg.norm((probe.to_world - finding.probe_to_ct) @ centre)),
        overlap=signs["overlap"],
        similarity_before=signs["similarity_before"],
        similarity_after=signs["similarity"],
        seconds=time.perf_counter() - started,
        device=device,
        signs=signs,
    )
