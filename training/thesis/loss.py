"""The thesis's loss, equations 3.1 to 3.4."""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from usreg.compute import rigid

C, K = 6.0, 2.0


def ncc(first: Tensor, second: Tensor, inside: Tensor) -> Tensor:
    """Three (B, ...) -> (B,): the normalised cross-correlation over the voxels that are `inside`."""
    inside = inside.flatten(1).float()
    count = inside.sum(1, keepdim=True).clamp(min=1)
    a, b = ((x - (x * inside).sum(1, keepdim=True) / count) * inside for x in (first.flatten(1), second.flatten(1)))
    return (a * b).sum(1) * (a.square().sum(1) * b.square().sum(1) + 1e-8).rsqrt()


def dissimilarity(pairs: Tensor, affines: Tensor) -> Tensor:
    """(B,): 1 - NCC of the fixed patch and the warped moving one, inside the sector. `pairs` come from `cut`."""
    grid = affine_grid(affines, list(pairs.shape), align_corners=False)
    warped, warped_inside = grid_sample(pairs[:, 1:], grid, align_corners=False).unbind(1)
    return 1 - ncc(pairs[:, 0], warped, pairs[:, 2] * (warped_inside > 0.99))


def penalty(affines: Tensor, epoch: int) -> Tensor:
    """(B,): holds the network to the identity in the first epochs, and then decays to nothing."""
    weight = C * K / (K + math.exp(epoch / K))
    return weight * torch.square(affines - rigid.identity(4, affines.device)[:3]).sum((1, 2))
