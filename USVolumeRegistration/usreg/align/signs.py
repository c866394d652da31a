"""Measurements that say whether a pose is right. They are taken on the device and read by the verdict.

docs/method.md says what each means.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.align.patches import FLAT, Comparison, Patches, zero_where_nan
from usreg.align.refinement import normal_equations, similarity, support, weights
from usreg.compute import rigid
from usreg.compute.backend import constant, to_array
from usreg.compute.motions import nearest_rotation


class Packed(NamedTuple):
    """A pose and its signs in one tensor, so that one copy brings them to the host."""

    values: Tensor
    names: tuple[str, ...]


class Reading(NamedTuple):
    pose: np.ndarray
    signs: dict[str, float]


def image_signs(
    patches: Patches, comparison: Comparison, poses: Tensor, cells: Tensor, inside: Tensor
) -> dict[str, Tensor]:
    """From the two directions' (2, 4, 4) poses and their last comparison. Lengths are working voxels.

    `cells` are (1, n, 3) points of the grid, and `inside` (2, n) says which of them lie in each sector.
    """
    weight, share = weights(comparison), support(comparison)
    metric = rigid.twist_metric(cells, inside)

    def rms_travel(twists: Tensor) -> Tensor:
        return ((metric @ twists) * twists).sum((1, 2)).mean().clamp(min=0).sqrt()

    # The scatter of the patches' own pulls gives the pose's covariance, whatever its cause: noise or deformation.
    pulls = rigid.solve(normal_equations(comparison)[0], (weight[..., None] * comparison.gradient).mT)

    # How far each patch would move by itself, across its edges.
    correlation = comparison.correlation.clamp(min=0.3)
    edges = comparison.hessian[..., 3:, 3:]
    strength = edges.diagonal(dim1=-2, dim2=-1).sum(-1) + 1e-6
    slip = comparison.gradient[..., 3:] / (strength * correlation)[..., None]
    sure = share * comparison.correlation.clamp(min=0).square()

    loop = rigid.apply(poses[1] @ poses[0] - rigid.identity(4, poses.device), cells[0])
    valid = zero_where_nan(poses.new_ones(()), comparison.seen)
    grey = torch.stack([patches.basis[:, :, 1], comparison.seen.nan_to_num(0)], 2)
    return {
        "similarity": similarity(comparison).mean(),
        "fitting_patches": (share * (comparison.correlation * 4 - 2).clamp(0, 1)).sum() / valid[:, 0].numel(),
        "copied": (share * (comparison.correlation > 0.99)).sum() / share.sum().clamp(min=1),
        "scatter": rms_travel(pulls),
        "last_step": rms_travel(pulls.sum(2, keepdim=True)),
        "misfit": ((sure * slip.square().sum(-1)).sum() / sure.sum().clamp(min=1e-3)).sqrt(),
        "disagreement": loop.norm(dim=1) @ inside[0] / inside[0].sum().clamp(min=1),
        "stiffness": _stiffness(patches.points, grey, valid, weight),
        "detail": _detail(grey, valid[:, :, None], share),
    }


def pack(pose: Tensor, signs: dict[str, Tensor]) -> Packed:
    names = tuple(name for name in signs if name != "stiffness")
    scalars = torch.stack([signs[name] for name in names])
    return Packed(torch.cat([scalars, pose.flatten(), signs["stiffness"].flatten()]), names)


def unpack(packed: Packed) -> Reading:
    values = to_array(packed.values).astype(float)
    if not np.isfinite(values).all():  # the gate rejects this, and the pose is then of no use
        names = {*packed.names, "clarity", "balance"}
        return Reading(np.eye(4), dict.fromkeys(names, np.nan))
    scalars, pose, stiffness = np.split(values, [len(packed.names), len(packed.names) + 16])
    pose = pose.reshape(4, 4)
    pose[:3, :3], pose[3] = nearest_rotation(pose), (0, 0, 0, 1)

    stiffness = stiffness.reshape(2, 3, 6, 6)
    ratios = np.linalg.eigvals(np.linalg.pinv(stiffness[:, 1:]) @ stiffness[:, :1]).real
    clarity, balance = (ratios.min(-1) / (abs(ratios).mean(-1) + 1e-9)).clip(min=0).mean(0).tolist()
    signs = dict(zip(packed.names, scalars.tolist(), strict=True))
    return Reading(pose, {**signs, "clarity": clarity, "balance": balance})


def _detail(grey: Tensor, valid: Tensor, share: Tensor) -> Tensor:
    """The share of the patches' power in corners and fine curves, from their (2, P, 2, n) grey levels in both volumes.

    Any two walls that face the same way correlate, so a fit of plain walls says little.
    """
    count = valid.sum(-1, keepdim=True)
    grey = (grey - (grey * valid).sum(-1, keepdim=True) / count.clamp(min=1)) * valid
    grey = grey * (grey.square().sum(-1, keepdim=True) + FLAT * count + 1e-3).rsqrt()
    power = (grey @ _detail_waves(round(grey.shape[-1] ** (1 / 3)), grey.device)).square().sum(-1)
    return (share * power.prod(-1).sqrt()).sum() / share.sum().clamp(min=1)


@constant
def _detail_waves(side: int, device: torch.device) -> Tensor:
    """(n, m): a patch's cosine waves with between two and three half periods across it."""
    order = torch.arange(side)
    cosines = torch.nn.functional.normalize(torch.cos((order[:, None] + 0.5) * order * torch.pi / side), dim=0)
    frequency = (order[:, None, None] ** 2 + order[:, None] ** 2 + order**2).flatten()
    return torch.kron(cosines, torch.kron(cosines, cosines))[:, (frequency > 4) & (frequency <= 9)].to(device)


def _stiffness(points: Tensor, grey: Tensor, valid: Tensor, weight: Tensor) -> Tensor:
    """(2, 3, 6, 6): how a twist is resisted by the edges that both volumes show, by all edges, and by ideal ones.

    Speckle makes every direction look stiff in one volume. It differs between the two, so it drops out of the
    product of their gradients, and a direction that nothing else holds shows as a small ratio of the matrices.
    """
    to_slopes, to_means = _cube_differences(round(grey.shape[-1] ** (1 / 3)), grey.device)
    slopes = (grey @ to_slopes).unflatten(-1, (3, -1)) * (valid @ to_means > 0.99)[:, :, None, None]
    strength = slopes.square().sum((3, 4)) + 1e-3
    weight = weight * strength.prod(2).sqrt() / 1e4
    slopes = (slopes * (weight[..., None] / strength).sqrt()[..., None, None]).transpose(1, 2)
    centres = (points @ to_means).transpose(1, 2)[:, None]
    rows = torch.stack(rigid.twist_rows(centres, slopes, 3), 2).view(2, 12, -1)
    sums = rows @ rows.mT
    shared, whole = sums[:, :6, 6:] + sums[:, 6:, :6], sums[:, :6, :6] + sums[:, 6:, 6:]
    return torch.stack([shared, whole, rigid.twist_metric(points.mean(-1).mT, weight)], 1)


@constant
def _cube_differences(side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Matrices that take a patch to its slopes along x, y and z, and to its means, over each cube of 8 points."""
    eye = torch.eye(side)
    mean, slope = (eye[:, 1:] + eye[:, :-1]) / 2, eye[:, 1:] - eye[:, :-1]
    axes = [(mean, mean, slope), (mean, slope, mean), (slope, mean, mean), (mean, mean, mean)]
    *slopes, means = (torch.kron(z, torch.kron(y, x)).to(device) for z, y, x in axes)
    return torch.cat(slopes, 1), means
