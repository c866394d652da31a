"""How far the anatomy has deformed, from a smooth displacement that is fitted to the patches."""

import torch
from torch import Tensor

from usreg.align.patches import Comparison, Image, Patches, compare
from usreg.align.refinement import weights
from usreg.compute import rigid

REACH = 22.0
"""Working voxels from the middle of a sector to a typical patch."""
CURVATURE = 0.6
"""The size of the quadratic terms that is expected, against that of the linear ones."""
NOISE = 4.0
"""Neighbouring patches share speckle and shadows, so a smooth field meets this many times the noise that one shows."""
STRIDE = 1.3


def deformation(
    patches: Patches, image: Image, poses: Tensor, comparison: Comparison, steps: int, scale: float
) -> Tensor:
    """The RMS displacement of the patches that no rigid motion removes, beyond noise, in working voxels.

    `comparison` is that at `poses`. The displacement is a quadratic in x, y and z, with a prior of one voxel for each
    coefficient. Each Gauss-Newton step after the first compares the patches again, so that long slips count in full.
    On a grid `scale` times as fine as the usual one, as many times more patches share their noise.
    """
    centres, basis = patches.points.mean(-1).mT, patches.without_turn().basis
    terms = _quadratic_terms(centres)
    prior = rigid.identity(3 * terms.shape[-1], poses.device)
    coefficients = terms.new_zeros(len(poses), len(prior), 1)
    for step in range(steps):
        if step:
            shifts = terms @ coefficients.view(len(poses), -1, 3)
            comparison = compare(Patches(patches.points + shifts.mT[..., None], basis), image, poses)
        weight = weights(comparison)
        edges = comparison.hessian[..., -3:, -3:] * (weight * comparison.correlation.clamp(min=0.3))[..., None, None]
        information = _sum_of_kronecker_products(terms, edges)
        covariance = torch.linalg.inv_ex(information + prior).inverse
        pulls = weight[..., None] * comparison.gradient[..., -3:]
        coefficients = coefficients - covariance @ (STRIDE * (terms.mT @ pulls).view_as(coefficients) + coefficients)
    noise = NOISE * scale * pulls.square().sum() / edges.diagonal(dim1=-2, dim2=-1).sum().clamp(min=1e-6)
    beyond_noise = coefficients @ coefficients.mT - noise * covariance @ information @ covariance
    return (_non_rigid_metric(centres, terms, weight + 1e-4) * beyond_noise).sum((1, 2)).mean().clamp(min=0).sqrt()


def _quadratic_terms(points: Tensor) -> Tensor:
    """(B, P, 3) -> (B, P, 10)"""
    linear = points / REACH
    curved = CURVATURE * linear
    return torch.cat([torch.ones_like(linear[..., :1]), linear, curved * linear, curved * linear.roll(1, -1)], -1)


def _sum_of_kronecker_products(terms: Tensor, blocks: Tensor) -> Tensor:
    """(B, P, m) and (B, P, 3, 3) -> (B, 3m, 3m): the sum of kron(outer(terms, terms), block) over the patches."""
    batch, _, count = terms.shape
    sums = (terms[..., None] * terms[:, :, None]).flatten(2).mT @ blocks.flatten(2)
    return sums.view(batch, count, count, 3, 3).transpose(2, 3).reshape(batch, 3 * count, 3 * count)


def _non_rigid_metric(centres: Tensor, terms: Tensor, weight: Tensor) -> Tensor:
    """(B, 30, 30): from coefficients to the weighted mean square of what the best twist leaves of their shifts."""
    share = weight / weight.sum(1, keepdim=True)
    eye = rigid.identity(3, centres.device).expand(*share.shape, 3, 3)
    twists = torch.cat([rigid.cross_matrix(centres), eye], 2)
    shared = ((terms.mT * share[:, None]) @ twists.flatten(2)).unflatten(2, (6, 3)).transpose(1, 2).flatten(2)
    rigid_part = shared.mT @ rigid.solve(rigid.twist_metric(centres, share), shared)
    return _sum_of_kronecker_products(terms, eye * share[..., None, None]) - rigid_part
