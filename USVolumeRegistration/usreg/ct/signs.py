"""The best pose in the CT, and the measurements that say whether it is right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import to_array
from usreg.compute.motions import nearest_rotation
from usreg.ct.cascade import Scene, best_first
from usreg.ct.fit import Fit, Level
from usreg.ct.search import nan_last
from usreg.ct.steps import refine
from usreg.trust.ct import LIMIT_MM, Bars, CTFit
from usreg.trust.evidence import Evidence
from usreg.volume import Volume

NUDGE_MM = 5.5
NEAR_MM, FAR_MM = 4.5, 10.0
"""A pose beyond the first distance is another answer. Beyond the second it is another place in the heart."""
AS_GOOD, NEIGHBOUR_MM = 0.02, 8.0
"""Poses this near that score about this much less than the best are as likely, and the answer is their mean."""


class Located(NamedTuple):
    probe_to_ct: np.ndarray
    score: float
    evidence: Evidence


def measure(
    scene: Scene, ct: Volume, poses: Tensor, typical: Tensor, start: Tensor, bars: Bars, others: Sequence[Fit] = ()
) -> Located:
    """The quality of the best of the final `poses`. `start` is the pose before any search.

    `others` are fits of other frames. One that does as well elsewhere is as much a rival as a pose of this frame.

    A pose whose score is NaN is never the answer. It could have been a rival, so the measurements are then NaN.
    """
    level, plan = scene.finest, scene.plan
    fit = level.fit(typical, torch.cat([poses, start[None]]))
    leader = int(best_first(fit.score[:-1])[0])
    stiffness, twists = _weakest_first(level, fit.hessian[leader])
    # The scatter of the neighbourhoods' own pulls gives the pose's covariance, whatever its cause.
    shifts = twists @ level.pooled(fit.pulls[leader]) / stiffness[:, None]

    nudges = torch.cat([twists[: plan.nudges], -twists[: plan.nudges]]) * NUDGE_MM
    _, around = refine(level, typical, poses[leader] @ rigid.from_twist(nudges), plan.nudge_steps)
    tried = torch.cat([poses, *(other.poses for other in around)])
    scores = torch.cat([fit.score[:-1], *(other.score for other in around)])
    similarities = torch.cat([fit.similarity[:-1], *(other.similarity for other in around)])
    best = best_first(scores)[:1]
    own = len(scores)
    tried = torch.cat([tried, *(other.poses for other in others)])
    scores = torch.cat([scores, *(other.score for other in others)])
    near = scene.ruler.between(tried[best], tried)[0] < NEIGHBOUR_MM
    likely = nan_last(scores / AS_GOOD).where(near, -torch.inf).softmax(0).nan_to_num_(0)
    mean = tried[best] + torch.tensordot(likely, tried - tried[best], 1)
    gaps = scene.ruler.between(mean, tried)[0]
    signs = {
        "score": scores[:own].amax(),
        "near_rival": (scores * (gaps > NEAR_MM)).amax(),
        "far_rival": (scores * (gaps > FAR_MM)).amax(),
        "scatter": shifts.norm(),
        "similarity": similarities[best][0],
        "similarity_before": fit.similarity[-1],
    }
    values = dict(zip(signs, torch.stack(list(signs.values())).tolist(), strict=True))
    pose = to_array(mean[0]).astype(np.float64)
    pose[:3, :3] = nearest_rotation(pose)
    overlap = _share_scanned(ct, scene.probe.tissue @ pose[:3, :3].T + pose[:3, 3])
    return Located(pose, values["score"], Evidence(CTFit(bars=bars, overlap=overlap, **values), LIMIT_MM))


def _weakest_first(level: Level, hessian: Tensor) -> tuple[Tensor, Tensor]:
    """The stiffness of a pose in its principal directions, and (n, 6) twists along them that move it by 1 mm RMS."""
    free = level.free
    to_twist = rigid.identity(6, hessian.device)[:, free]
    to_twist = to_twist @ torch.linalg.inv(torch.linalg.cholesky(level.metric[free, free])).T
    stiffness, directions = torch.linalg.eigh(to_twist.T @ hessian.nan_to_num(0, 0, 0) @ to_twist)
    return stiffness, (to_twist @ directions).T


def _share_scanned(ct: Volume, points: np.ndarray) -> float:
    """Of (n, 3) world points, those at a voxel that holds a number."""
    voxels = np.linalg.solve(ct.voxel_to_world, np.c_[points, np.ones(len(points))].T)[2::-1].round().astype(int)
    inside = ((voxels >= 0) & (voxels < np.array(ct.voxels.shape)[:, None])).all(0)
    return float(np.isfinite(ct.voxels[tuple(voxels[:, inside])]).sum() / len(points))
