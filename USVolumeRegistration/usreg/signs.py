"""Measurements that say whether a pose is right. They are taken on the device and read by the verdict."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg import rigid
from usreg.backend import to_array
from usreg.grids import lattice
from usreg.patches import FLAT, Comparison, Patches
from usreg.refinement import normal_equations, similarity, support, weights


class Packed(NamedTuple):
    """A pose and its signs in one tensor, so that one copy brings them to the host."""

    values: Tensor
    names: tuple[str, ...]


class Reading(NamedTuple):
    pose: np.ndarray
    signs: dict[str, float]


def pack(pose: Tensor, signs: dict[str, Tensor]) -> Packed:
    names = tuple(name for name in signs if name != "constraint")
    scalars = torch.stack([signs[name] for name in names])
    return Packed(torch.cat([scalars, pose.flatten(), signs["constraint"].flatten()]), names)


def unpack(packed: Packed) -> Reading:
    values = np.nan_to_num(to_array(packed.values).astype(float), posinf=0, neginf=0)
    scalars, pose, stiffness = np.split(values, [len(packed.names), len(packed.names) + 16])
    pose = pose.reshape(4, 4)
    left, _, right = np.linalg.svd(pose[:3, :3])
    pose[:3, :3], pose[3] = left @ right, (0, 0, 0, 1)
    shared, whole, reach = stiffness.reshape(-1, 3, 6, 6).transpose(1, 0, 2, 3)
    ratios = np.linalg.eigvals(np.linalg.pinv(whole) @ shared).real
    firmness = np.linalg.eigvals(np.linalg.pinv(reach) @ shared).real
    signs = dict(zip(packed.names, scalars.tolist(), strict=True))
    return Reading(
        pose,
        {
            **signs,
            "constraint": float(ratios.min(1).mean()),
            "balance": float((firmness.min(1) / (abs(firmness).mean(1) + 1e-9)).mean()),
            "shared": float(ratios.mean()),
        },
    )


def image_signs(
    patches: Patches, comparison: Comparison, poses: Tensor, cells: Tensor, inside: Tensor
) -> dict[str, Tensor]:
    """From the two directions' (2, 4, 4) poses and their last comparison. Lengths are working voxels.

    `cells` are (1, n, 3) points of the grid, and `inside` (2, n) says which of them lie in each sector.
    """
    weight, share = weights(comparison), support(comparison)
    hessian = normal_equations(comparison)[0]
    metric = _twist_metric(cells, inside)

    # The scatter of the patches' own pulls gives the pose's covariance, whatever its cause: noise or deformation.
    pulls = torch.linalg.solve_ex(hessian, (weight[..., None] * comparison.gradient).mT).result
    scatter = ((metric @ pulls) * pulls).sum((1, 2)).mean().sqrt()

    # How far each patch would move by itself, across its edges.
    stiffness = comparison.hessian[..., 3:, 3:].diagonal(dim1=-2, dim2=-1).sum(-1)
    slip = (
        comparison.gradient[..., 3:].square().sum(-1)
        / (stiffness * comparison.correlation.clamp(min=0.3) + 1e-6).square()
    )
    sure = share * comparison.correlation.clamp(min=0).square()
    misfit = ((sure * slip).sum() / sure.sum().clamp(min=1e-3)).sqrt()

    strong = len(share[0]) // 3
    loop = poses[1] @ poses[0] - rigid.identity(4, poses.device)
    loop = rigid.apply(loop, cells[0]).norm(dim=1) @ inside[0] / inside[0].sum().clamp(min=1)
    return {
        "similarity": similarity(comparison).mean(),
        "edge_similarity": (share * comparison.correlation)[:, :strong].sum() / share[:, :strong].sum().clamp(min=1),
        "contradiction": (share * (comparison.correlation < 0.3))[:, :strong].sum()
        / share[:, :strong].sum().clamp(min=1),
        "fitting_patches": (share * (comparison.correlation * 4 - 2).clamp(0, 1)).sum() / (2 * patches.points.shape[3]),
        "scatter": scatter,
        "misfit": misfit,
        "disagreement": loop,
        "constraint": _constraint(patches, comparison, weight),
        **_structure_signs(patches, comparison),
    }


def _structure_signs(patches: Patches, comparison: Comparison) -> dict[str, Tensor]:
    """How much of the patches is structure, and how much of that the two volumes share.

    Speckle does not carry over from a point to its neighbour, and anatomy does. Products of neighbours therefore
    give a correlation that noise does not lower: faint but equal anatomy scores high, clear but other anatomy low.
    """
    valid = comparison.seen.isnan().logical_not_()[:, :, None].float()
    grey = torch.stack([patches.basis[:, :, 1], comparison.seen.nan_to_num(0)], 2) * valid
    count = comparison.count[..., None, None]
    grey = (grey - grey.sum(-1, keepdim=True) / count.clamp(min=1)) * valid
    grey = grey * (grey.square().sum(-1, keepdim=True) + FLAT * count + 1e-3).rsqrt()
    waves, bands = _cosine_bands(round(grey.shape[-1] ** (1 / 3)), grey.device)
    own, other = (grey @ waves).flatten(0, 1).unbind(1)
    own, shared, other = torch.stack([own * own, own * other, other * other]) @ bands
    share = support(comparison).flatten()
    share = share / share.sum().clamp(min=1)
    power = share @ (own * other).sqrt()
    agreement = share @ shared / power.clamp(min=1e-4)
    clear = share * (own[:, :3].sum(1) * other[:, :3].sum(1)) ** 2
    cl = clear @ shared / (clear @ (own * other).sqrt()).clamp(min=1e-6)
    return {
        **{f"a{i}": agreement[i] for i in range(4)},
        **{f"c{i}": cl[i] for i in range(4)},
        **{f"p{i}": power[i] for i in range(4)},
    }


@cache
def _cosine_bands(side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The cosine transform of a patch, (n, n), and which of the bands each of its waves belongs to, (n, 4)."""
    order = torch.arange(side)
    cosines = torch.nn.functional.normalize(torch.cos((order[:, None] + 0.5) * order * torch.pi / side), dim=0)
    frequency = (order[:, None, None] ** 2 + order[:, None] ** 2 + order**2).flatten()
    bands = torch.bucketize(frequency, torch.tensor([1, 4, 9]))[:, None] == torch.arange(4)
    return torch.kron(cosines, torch.kron(cosines, cosines)).to(device), bands.float().to(device)


def _twist_metric(points: Tensor, weight: Tensor) -> Tensor:
    """(B, 6, 6): the mean squared distance by which a twist moves the weighted (B, n, 3) points."""
    weight = weight[:, None] / weight.sum(1)[:, None, None].clamp(min=1e-6)
    mean, moments = rigid.cross_matrix((weight @ points)[:, 0]), (points.mT * weight) @ points
    eye = rigid.identity(3, points.device).expand_as(moments)
    inertia = (moments * eye).sum((1, 2), keepdim=True) * eye - moments
    return torch.cat([torch.cat([inertia, mean], 2), torch.cat([-mean, eye], 2)], 1)


def _constraint(patches: Patches, comparison: Comparison, weight: Tensor) -> Tensor:
    """(2, 2, 6, 6): for each direction, the stiffness from edges that both volumes show, and from all edges.

    Speckle makes every direction look stiff in one volume. It differs between the two, so it drops out of the
    product of their gradients, and a direction that only speckle holds shows as a small ratio of the two matrices.
    """
    differences = _cube_differences(round(patches.points.shape[3] ** (1 / 3)), weight.device)
    valid = comparison.seen.isnan().logical_not_().float()
    whole = (valid @ differences[3] > 0.99)[:, :, None, None]
    grey = torch.stack([patches.basis[:, :, 1], comparison.seen.nan_to_num(0)], 2)
    slopes = (grey @ differences[:3].transpose(0, 1).flatten(1)).unflatten(-1, (3, -1)) * whole
    slopes = slopes * (slopes.square().sum((3, 4), keepdim=True) + 1e-3).rsqrt() * weight.sqrt()[:, :, None, None, None]
    centres = (patches.points @ differences[3]).transpose(1, 2)[:, :, None].expand_as(slopes)
    own, other = torch.cat([torch.linalg.cross(centres, slopes, dim=3), slopes], 3).permute(2, 0, 3, 1, 4).flatten(3)
    shared = own @ other.mT
    return torch.stack(
        [shared + shared.mT, own @ own.mT + other @ other.mT, _twist_metric(patches.points.mean(-1).mT, weight)], 1
    )


@cache
def _cube_differences(side: int, device: torch.device) -> Tensor:
    """(4, side³, (side - 1)³): a patch to its slopes along x, y and z, and its mean, over each cube of 8 points."""
    eye = torch.eye(side)
    mean, slope = (eye[:, 1:] + eye[:, :-1]) / 2, eye[:, 1:] - eye[:, :-1]
    axes = [(mean, mean, slope), (mean, slope, mean), (slope, mean, mean), (mean, mean, mean)]
    return torch.stack([torch.kron(z, torch.kron(y, x)) for z, y, x in axes]).to(device)
