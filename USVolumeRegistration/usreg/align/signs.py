"""Measurements that say whether a pose is right. They are taken on the device and read by the verdict.

docs/method.md says what each means.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.align.patches import FLAT, Comparison, Patches
from usreg.align.refinement import normal_equations, similarity, support, weights
from usreg.compute import rigid
from usreg.compute.backend import constant, to_array
from usreg.compute.motions import nearest_rotation

NEIGHBOURHOOD = 8.0
"""The width of a patch, in working voxels."""
NOISE_BEND = 0.09
"""What rigid pairs show, in working voxels."""
STRONGEST = 96
"""Patches come strongest first, and this many hold real edges in any heart."""
NOISE_MISFIT = 1.9
"""Speckle is wider than a point, so rigid pairs slip up to this many times as far as white noise would make them."""
STEADY_SHARE, WHOLE_TO_STEADY = 0.8, 1.2
"""A shadow or a catheter upsets a few patches, and the heartbeat most. In a beating heart all patches together slip
about this many times as far as the share that fits best, so anything beyond that is put down to artefacts."""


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

    # How far each patch would move by itself, across its edges, and how much of that its noise accounts for.
    correlation = comparison.correlation.clamp(min=0.3)
    edges = comparison.hessian[..., 3:, 3:]
    strength = edges.diagonal(dim1=-2, dim2=-1).sum(-1) + 1e-6
    slip = comparison.gradient[..., 3:] / (strength * correlation)[..., None]
    noise = (1 - comparison.correlation.square()) / (comparison.shared * strength * correlation.square() + 1e-6)
    sure = share * comparison.correlation.clamp(min=0).square()

    strongest, strong = comparison.correlation[:, :STRONGEST], share[:, :STRONGEST]

    def strong_share(which: Tensor) -> Tensor:
        return (strong * which).sum() / strong.sum().clamp(min=1)

    loop = rigid.apply(poses[1] @ poses[0] - rigid.identity(4, poses.device), cells[0])
    valid = (comparison.seen * 0).add_(1).nan_to_num_(0)
    grey = torch.stack([patches.basis[:, :, 1], comparison.seen.nan_to_num(0)], 2)
    return {
        "similarity": similarity(comparison).mean(),
        "fitting_patches": (share * (comparison.correlation * 4 - 2).clamp(0, 1)).sum() / valid[:, 0].numel(),
        "split": torch.minimum(strong_share(strongest > 0.99), strong_share(strongest < 0.6)),
        "bend": _bending(patches.points, slip, edges / strength[..., None, None], weight),
        "scatter": rms_travel(pulls),
        "last_step": rms_travel(pulls.sum(2, keepdim=True)),
        "misfit": ((sure * slip.square().sum(-1)).sum() / sure.sum().clamp(min=1e-3)).sqrt(),
        "excess": _without_artefacts(slip.square().sum(-1) - NOISE_MISFIT**2 * noise, sure, comparison.correlation),
        "disagreement": loop.norm(dim=1) @ inside[0] / inside[0].sum().clamp(min=1),
        "stiffness": _stiffness(patches.points, grey, valid, weight),
        **_shape_signs(grey, valid[:, :, None], share),
    }


def pack(pose: Tensor, signs: dict[str, Tensor]) -> Packed:
    names = tuple(name for name in signs if name != "stiffness")
    scalars = torch.stack([signs[name] for name in names])
    return Packed(torch.cat([scalars, pose.flatten(), signs["stiffness"].flatten()]), names)


def unpack(packed: Packed) -> Reading:
    values = to_array(packed.values).astype(float)
    if not np.isfinite(values).all():  # the gate rejects this, and the pose is then of no use
        names = {*packed.names, "clarity", "balance", "deformation"} - {"excess", "bend"}
        return Reading(np.eye(4), dict.fromkeys(names, np.nan))
    scalars, pose, stiffness = np.split(values, [len(packed.names), len(packed.names) + 16])
    pose = pose.reshape(4, 4)
    pose[:3, :3], pose[3] = nearest_rotation(pose), (0, 0, 0, 1)

    stiffness = stiffness.reshape(2, 3, 6, 6)
    ratios = np.linalg.eigvals(np.linalg.pinv(stiffness[:, 1:]) @ stiffness[:, :1]).real
    clarity, balance = (ratios.min(-1) / (abs(ratios).mean(-1) + 1e-9)).clip(min=0).mean(0).tolist()
    signs = dict(zip(packed.names, scalars.tolist(), strict=True))
    excess = signs.pop("excess"), signs.pop("bend") ** 2 - NOISE_BEND**2
    deformation = max(*excess, 0) ** 0.5
    return Reading(pose, {**signs, "clarity": clarity, "balance": balance, "deformation": deformation})


def _without_artefacts(squares: Tensor, weight: Tensor, correlation: Tensor) -> Tensor:
    """The weighted mean of the patches' squared slips, as far as the best-fitting patches bear it out."""
    order = correlation.flatten().argsort(descending=True)
    squares, weight = squares.take(order), weight.take(order)
    steady = weight * (weight.cumsum(0) <= STEADY_SHARE * weight.sum())
    whole, borne_out = (part @ squares / part.sum().clamp(min=1e-3) for part in (weight, steady))
    return torch.minimum(whole, WHOLE_TO_STEADY**2 * borne_out)


def _bending(points: Tensor, slip: Tensor, facing: Tensor, weight: Tensor) -> Tensor:
    """The RMS of the motion that no rigid pose explains, from the (B, P, 3) slips of the patches.

    Noise pushes neighbouring patches apart at random, and deformation pushes them alike. A patch slips only across
    its edges, whose directions (B, P, 3, 3) `facing` holds.
    """
    centres = points[..., 0].mT
    near = torch.cdist(centres, centres).square_().mul_(-0.5 / NEIGHBOURHOOD**2).clamp_(min=-20).exp_()
    near = near * (1 - rigid.identity(near.shape[1], near.device))
    values = torch.cat([slip, facing.flatten(2)], 2) * weight[..., None]
    products = (values * (near @ values)).sum((0, 1))
    return (3 * products[:3].sum().clamp(min=0) / products[3:].sum().clamp(min=1e-3)).sqrt()


def _shape_signs(grey: Tensor, valid: Tensor, share: Tensor) -> dict[str, Tensor]:
    """From the (2, P, 2, n) grey levels of each patch in both volumes.

    Any two walls that face the same way correlate, and speckle spoils the finest detail of the same wall. Between
    the two lies the band of curves and corners, where right and wrong poses differ most.
    """
    count = valid.sum(-1, keepdim=True)
    grey = (grey - (grey * valid).sum(-1, keepdim=True) / count.clamp(min=1)) * valid
    grey = grey * (grey.square().sum(-1, keepdim=True) + FLAT * count + 1e-3).rsqrt()
    waves, bands = _cosine_bands(round(grey.shape[-1] ** (1 / 3)), grey.device)
    own, other = (grey @ waves).flatten(0, 1).unbind(1)
    own, shared, other = torch.stack([own * own, own * other, other * other]) @ bands
    share, power = share.flatten(), (own * other).sqrt()
    clear = share * (own.sum(1) * other.sum(1)).square()
    return {
        "agreement": clear @ shared[:, 1] / (clear @ power[:, 1]).clamp(min=1e-6),
        "detail": share @ power[:, 2] / share.sum().clamp(min=1),
    }


@constant
def _cosine_bands(side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """A patch's (n, m) slower cosine waves, and the (m, 3) band of each: slopes, curves, detail."""
    order = torch.arange(side)
    cosines = torch.nn.functional.normalize(torch.cos((order[:, None] + 0.5) * order * torch.pi / side), dim=0)
    frequency = (order[:, None, None] ** 2 + order[:, None] ** 2 + order**2).flatten()
    bands = torch.bucketize(frequency, torch.tensor([1, 4, 9]))[:, None] == torch.arange(3)
    used = bands.any(1)
    return torch.kron(cosines, torch.kron(cosines, cosines))[:, used].to(device), bands[used].float().to(device)


def _stiffness(points: Tensor, grey: Tensor, valid: Tensor, weight: Tensor) -> Tensor:
    """(2, 3, 6, 6): how a twist is resisted by the edges that both volumes show, by all edges, and by ideal ones.

    Speckle makes every direction look stiff in one volume. It differs between the two, so it drops out of the
    product of their gradients, and a direction that nothing else holds shows as a small ratio of the matrices.
    """
    to_slopes, to_means = _cube_differences(round(grey.shape[-1] ** (1 / 3)), grey.device)
    slopes = (grey @ to_slopes).unflatten(-1, (3, -1)) * (valid @ to_means > 0.99)[:, :, None, None]
    strength = slopes.square().sum((3, 4)) + 1e-3
    weight = weight * strength.prod(2).sqrt() / 1e4
    slopes = slopes * (weight[..., None] / strength).sqrt()[..., None, None]
    centres = (points @ to_means).transpose(1, 2)[:, :, None].expand_as(slopes)
    rows = torch.cat([torch.linalg.cross(centres, slopes, dim=3), slopes], 3).permute(0, 2, 3, 1, 4).reshape(2, 12, -1)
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
