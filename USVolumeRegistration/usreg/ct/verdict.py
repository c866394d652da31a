"""Whether a pose in the CT is to be trusted, and why."""

import time
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg import rigid
from usreg.backend import to_array
from usreg.ct.cascade import Scene
from usreg.ct.probe import Probe
from usreg.result import Registration
from usreg.verdict import Verdict
from usreg.volume import Volume

RIVAL_MM = 6.0
"""A pose this far from the best is another answer, not the same one."""


class Finding(NamedTuple):
    probe_to_ct: np.ndarray
    signs: dict[str, float]


class Bars(NamedTuple):
    """What a trusted pose must reach."""

    score: float
    lead: float
    scatter_mm: float


VOLUME_BARS, IMAGE_BARS, SLICE_BARS = Bars(0.25, 0.12, 2.0), Bars(0.4, 0.12, 2.0), Bars(0.25, 0.1, 2.0)


def measure(scene: Scene, ct: Volume, poses: Tensor, start: Tensor | None) -> Finding:
    """The signs of the best of the final `poses`. `start` is the pose before any search, if there was one."""
    level = scene.levels[-1]
    fit = level.fit(poses if start is None else torch.cat([poses, start[None]]))
    scores = fit.score[: len(poses)]
    best = int(scores.argmax())
    gaps = scene.distances(poses[best, None], poses)[0]

    # The scatter of the neighbourhoods' own pulls gives the pose's covariance, whatever its cause.
    twists = torch.linalg.solve_ex(fit.hessian[best], level.pooled(fit.pulls[best])).result.T
    shifts = scene.tissue[::8] @ rigid.cross_matrix(twists[:, :3]).mT + twists[:, None, 3:]
    signs = {
        "score": scores[best],
        "rival": (scores * (gaps > RIVAL_MM)).amax(),
        "scatter_mm": shifts.square().mean(1).sum().sqrt(),
        "similarity": fit.similarity[best],
        "similarity_before": fit.similarity[-1] * (start is not None),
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
    expected = 1 + 2 * signs["scatter_mm"]
    doubts = (
        (signs["overlap"] >= 0.5, "The CT covers too little of the sector. Use a CT of the whole heart."),
        (
            signs["score"] >= bars.score,
            "The ultrasound does not look like the CT in any pose tried. "
            "Check the patient, the spacing, and the esophagus or first placement.",
        ),
        (
            signs["score"] - signs["rival"] >= bars.lead,
            "Another pose fits almost as well. Take a deeper or wider view, with more of the heart in it.",
        ),
        (
            signs["scatter_mm"] <= bars.scatter_mm,
            "The view does not hold the pose firmly. Take one with more walls in it, at the CT's cardiac phase.",
        ),
        (
            signs.get("astray_mm", 0) <= 0,
            "The best pose puts the probe far from where it was said to be. Check the esophagus or first placement.",
        ),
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
