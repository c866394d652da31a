"""Rigid motions from point pairs, most of which may be wrong."""

import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import constant, fast_dtype


def procrustes(source: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """(n, 3) point pairs and (K, n) weights -> the K motions that take source to target with least squared error.

    This is Horn's quaternion method. Its eigenvector is found by repeated squaring: unlike an SVD, that never
    makes the host wait for the GPU, and it cannot return a reflection.
    """
    products = torch.cat([source, target, (source[:, :, None] * target[:, None]).flatten(1)], 1)
    means = weights @ products / weights.sum(1, keepdim=True).clamp(min=1e-12)
    source_mean, target_mean = means[:, :3], means[:, 3:6]
    covariance = means[:, 6:] - (source_mean[:, :, None] * target_mean[:, None]).flatten(1)
    power = (torch.nn.functional.normalize(covariance, dim=1) @ _horn_basis(source.device)).view(-1, 4, 4)
    power = power + rigid.identity(4, source.device) * 1.01
    for _ in range(3):
        for _ in range(4):
            power = torch.bmm(power, power)
        power = power / power.abs().amax((1, 2), keepdim=True)
    longest = power.diagonal(dim1=1, dim2=2).argmax(1)
    motion = rigid.from_quaternion(power.gather(1, longest[:, None, None].expand(-1, 1, 4))[:, 0])
    motion[:, :3, 3] = target_mean - (motion[:, :3, :3] @ source_mean[:, :, None])[:, :, 0]
    return motion


def agreement(poses: Tensor, source: Tensor, target: Tensor, tolerance: float) -> Tensor:
    """(K, n): 1 for a pair that a pose brings together, falling to 0 at `tolerance`."""
    moved = torch.addmm(poses[:, :3, 3:].flatten(0, 1), poses[:, :3, :3].flatten(0, 1), source.T).view(
        len(poses), 3, -1
    )
    return moved.sub_(target.T.contiguous()).square_().sum(1).div_(-(tolerance**2)).add_(1).clamp_(min=0)


def robust_poses(source: Tensor, target: Tensor, tolerance: float, seeds: int, count: int, radius: float) -> Tensor:
    """The `count` distinct motions that most pairs agree with, best first. Pairs come best first too.

    Right pairs keep their mutual distances. Each of the first `seeds` pairs gathers those that keep their distance
    to it and to each other, and proposes the motion of that group. `radius` is the size of the point cloud.
    """
    apart = torch.cdist(source, source)
    compatible = (apart - torch.cdist(target, target)).square_().div_(-((0.6 * tolerance) ** 2)).add_(1).clamp_(min=0)
    compatible *= (apart / (2 * tolerance)).clamp_(max=1)  # neighbours agree whether or not they are right
    group = compatible[:seeds] * (apart[:seeds] < 0.7 * radius)  # where little overlaps, right pairs lie together
    compatible = compatible.to(fast_dtype(source.device))
    for _ in range(2):
        group = group * (group.to(compatible.dtype) @ compatible)
        group = group.div_(group.amax(1, keepdim=True) + 1e-9).square_()
    poses = procrustes(source, target, group)
    for _ in range(2):
        poses = procrustes(source, target, agreement(poses, source, target, tolerance) + 1e-4 * group)

    votes, order = agreement(poses, source, target, tolerance).sum(1).sort(descending=True, stable=True)
    poses = poses[order]
    places = rigid.embed(poses, radius)
    repeats = (torch.cdist(places, places) < 3 * tolerance).triu(1).any(0)
    return poses[(votes + 1).masked_fill(repeats, 0).topk(min(count, len(poses))).indices]


@constant
def _horn_basis(device: torch.device) -> Tensor:
    """(9, 16): a covariance to the symmetric 4x4 matrix whose leading eigenvector is the best quaternion."""
    covariance = torch.eye(9).view(9, 3, 3)
    trace = covariance.diagonal(dim1=1, dim2=2).sum(1)
    skew = covariance - covariance.mT
    basis = torch.zeros(9, 4, 4)
    basis[:, 0, 0] = trace
    basis[:, 0, 1:] = basis[:, 1:, 0] = torch.stack([skew[:, 1, 2], skew[:, 2, 0], skew[:, 0, 1]], 1)
    basis[:, 1:, 1:] = covariance + covariance.mT - trace[:, None, None] * torch.eye(3)
    return basis.view(9, 16).to(device)
