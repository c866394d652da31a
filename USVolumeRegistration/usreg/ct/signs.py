"""The best pose in the CT, and the measurements that say whether it is right."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import to_array
from usreg.compute.motions import nearest_rotation
from usreg.ct.cascade import Scene
from usreg.ct.steps import refine
from usreg.trust.ct import LIMIT_MM, Bars, CTFit
from usreg.trust.evidence import Evidence
from usreg.volume import Volume

NUDGE_MM = 5.5
NEAR_MM, FAR_MM = 4.5, 10.0
"""A pose beyond the first distance is another answer. Beyond the second it is another place in the heart."""
AS_GOOD = 0.02
"""Neighbouring poses that score about this much less than the best are as likely, and the answer is their mean."""


class Located(NamedTuple):
    probe_to_ct: np.ndarray
    score: float
    evidence: Evidence


def measure(scene: Scene, ct: Volume, poses: Tensor, typical: Tensor, start: Tensor, bars: Bars) -> Located:
    """The signs of the best of the final `poses`. `start` is the pose before any search."""
    level, plan = scene.finest, scene.plan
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
    _, around = refine(level, typical, poses[leader] @ rigid.from_twist(nudges), plan.nudge_steps)
    own = fit.poses[:-1], fit.score[:-1], fit.similarity[:-1]
    tried, scores, similarities = map(torch.cat, zip(own, *(other[:3] for other in around), strict=True))
    best = scores.argmax(0, keepdim=True)
    likely = (scores / AS_GOOD).where(scene.ruler.between(tried[best], tried)[0] < 8, -torch.inf).softmax(0)
    mean = tried[best] + torch.tensordot(likely, tried - tried[best], 1)
    gaps = scene.ruler.between(mean, tried)[0]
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
    pose[:3, :3] = nearest_rotation(pose)
    to_voxel = np.linalg.inv(ct.voxel_to_world) @ pose
    voxels = scene.probe.tissue @ to_voxel[:3, :3].T + to_voxel[:3, 3]
    values["overlap"] = float(((voxels >= -0.5) & (voxels < np.array(ct.voxels.shape[::-1]) - 0.5)).all(1).mean())
    return Located(pose, values["score"], Evidence(CTFit(bars=bars, **values), LIMIT_MM))
