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
from usreg.ct.fit import Model
from usreg.ct.probe import Probe
from usreg.result import Registration
from usreg.verdict import Verdict
from usreg.volume import Volume

NUDGE_MM = 5.0
RIVAL_MM = 6.0
"""A pose this far from the best is another answer, not the same one."""


class Finding(NamedTuple):
    probe_to_ct: np.ndarray
    signs: dict[str, float]


class Bars(NamedTuple):
    """What a trusted pose must reach."""

    score: float
    lead: float
    """Over the best rival, as a share of the score."""
    margin: float
    """Over the best rival, as a difference."""
    drop: float
    """The share of the score that is lost by a nudge in the pose's weakest direction."""


VOLUME_BARS = Bars(0.24, 0.2, 0.08, 0.05)
IMAGE_BARS = Bars(0.2, 0.24, 0.075, 0.08)
SLICE_BARS = Bars(0.26, 0.3, 0.12, 0.14)
NETWORK_GAP_MM = 2.5
LEAST_ERROR_MM, ERROR_PER_SCATTER = 0.7, 55.0
"""Measured on simulated pairs: most of the error is the model's, which neighbourhoods share."""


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
    for weights in (echo_model.ENHANCED, echo_model.UNENHANCED):
        typical = to_floats(np.array(weights), device)
        poses.append(search(typical))
        findings += examine(torch.cat(poses), typical)
        best = max(findings, key=lambda finding: finding.signs["score"])
        if judge(best.signs, bars).trusted:
            break
    return best


def measure(scene: Scene, ct: Volume, poses: Tensor, typical: Tensor, start: Tensor) -> Finding:
    """The signs of the best of the final `poses`. `start` is the pose before any search."""
    level = scene.levels[-1]
    model = Model(level.ct, typical)
    fit = level.fit(model, torch.cat([poses, start[None]]))
    scores = fit.score[:-1]
    best = int(scores.argmax())
    gaps = scene.distances(poses[best, None], poses)[0]

    # In these coordinates a twist of length 1 moves the sector by 1 mm RMS.
    free = [axis for axis in range(6) if level.free[axis]]
    root = torch.linalg.cholesky(level.metric[free][:, free])
    to_twist = poses.new_zeros(6, len(free))
    to_twist[free] = torch.linalg.inv(root).T
    stiffness, directions = torch.linalg.eigh(to_twist.T @ fit.hessian[best] @ to_twist)
    weakest = (to_twist @ directions[:, : len(free) // 3]).T * NUDGE_MM
    nudged = level.fit(model, poses[best] @ rigid.from_twist(torch.cat([weakest, -weakest]))).score
    # The scatter of the neighbourhoods' own pulls gives the pose's covariance, whatever its cause.
    shifts = (to_twist @ directions).T @ level.pooled(fit.pulls[best]) / stiffness[:, None]
    signs = {
        "score": scores[best],
        "rival": (scores * (gaps > RIVAL_MM)).amax(),
        "nudged": nudged.amax(),
        "scatter": shifts.norm(),
        "similarity": fit.similarity[best],
        "similarity_before": fit.similarity[-1],
    }
    values = dict(zip(signs, torch.stack(list(signs.values())).tolist(), strict=True))
    pose = to_array(poses[best]).astype(np.float64)
    left, _, right = np.linalg.svd(pose[:3, :3])
    pose[:3, :3] = left @ right
    to_voxel = np.linalg.inv(ct.voxel_to_world) @ pose
    voxels = scene.probe.tissue @ to_voxel[:3, :3].T + to_voxel[:3, 3]
    values["overlap"] = float(((voxels >= -0.5) & (voxels < np.array(ct.voxels.shape[::-1]) - 0.5)).all(1).mean())
    return Finding(pose, values)


def judge(signs: dict[str, float], bars: Bars) -> Verdict:
    score, gap = signs["score"], signs.get("network_gap_mm", 0)
    expected = LEAST_ERROR_MM + ERROR_PER_SCATTER * signs["scatter"] + gap
    doubts = (
        (signs["overlap"] >= 0.5, "The CT covers too little of the sector. Use a CT of the whole heart."),
        (
            score >= bars.score,
            "The ultrasound does not look like the CT in any pose tried. "
            "Check the patient, the spacing, and the esophagus or first placement.",
        ),
        (
            score - signs["rival"] >= max(bars.lead * score, bars.margin),
            "Another pose fits almost as well. Take a deeper or wider view, with more of the heart in it.",
        ),
        (
            score - signs["nudged"] >= bars.drop * score,
            "The view does not hold the pose firmly. Take one with more walls in it, at the CT's cardiac phase.",
        ),
        (
            signs.get("astray_mm", 0) <= 0,
            "The best pose puts the probe far from where it was said to be. Check the esophagus or first placement.",
        ),
        (gap <= NETWORK_GAP_MM, f"The network's pose is {gap:.1f} mm from the best fit. Leave out the weights."),
    )
    reason = next((doubt for passed, doubt in doubts if not passed), None)
    return Verdict(reason is None, reason or "The ultrasound agrees with the CT, in this pose alone.", expected)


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
