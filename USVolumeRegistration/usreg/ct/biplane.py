"""Two planes that one probe scanned at once. Each holds firmly the motion out of the other."""

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import to_array, to_floats
from usreg.compute.motions import nearest_rotation
from usreg.ct.attempts import Answer
from usreg.ct.series import Series
from usreg.ct.signs import Located
from usreg.ct.steps import STRIDE, refine
from usreg.errors import InputError
from usreg.scan.probe import Probe
from usreg.trust.ct import SecondPlane

APEXES_APART_MM = 8.0
STEPS = 4


def check_one_probe(first: Probe, second: Probe, name: str) -> None:
    if (gap := np.linalg.norm((first.to_world - second.to_world)[:3, 3])) > APEXES_APART_MM:
        raise InputError(f"{name}: the two planes' apexes are {gap:.0f} mm apart; their headers must share one frame")


def joined(answer: Answer, own: Series, other: Series) -> Located:
    """The pose found for `own`, refined for both planes together, and what the other plane says of it."""
    mine, theirs, typical = own.scene(answer.pair), other.scene(answer.pair), answer.typical
    other_to_own = to_floats(np.linalg.solve(own.probe.to_world, other.probe.to_world), own.device)
    to_other = twist_map(rigid.invert(other_to_own))
    found = pose = to_floats(answer.located.probe_to_ct[None], own.device)
    for _ in range(STEPS):
        one, two = mine.finest.fit(typical, pose), theirs.finest.fit(typical, pose @ other_to_own)
        pull = one.pulls.sum(-1, keepdim=True) + to_other.T @ two.pulls.sum(-1, keepdim=True)
        twist = rigid.solve(one.hessian + to_other.T @ two.hessian @ to_other, pull)
        pose = pose @ rigid.from_twist((STRIDE * twist)[..., 0].nan_to_num_(0, 0, 0))
    alone, _ = refine(theirs.finest, typical, pose @ other_to_own, STEPS)
    gap = torch.maximum(theirs.ruler.between(alone, pose @ other_to_own), mine.ruler.between(found, pose))
    matrix = to_array(pose[0]).astype(np.float64)
    matrix[:3, :3] = nearest_rotation(matrix)
    evidence = answer.located.evidence.adding(SecondPlane(plane_score=float(two.score), plane_gap_mm=float(gap)))
    return answer.located._replace(probe_to_ct=matrix, evidence=evidence)


def twist_map(to_new: Tensor) -> Tensor:
    """(6, 6): a twist in one frame, to the same motion in the frame that the 4x4 `to_new` leads to."""
    rotation = to_new[:3, :3]
    lever = rigid.cross_matrix(to_new[:3, 3]) @ rotation
    return torch.cat([torch.cat([rotation, torch.zeros_like(rotation)], 1), torch.cat([lever, rotation], 1)])
