"""Gauss-Newton steps that raise the correlation of patches."""

from torch import Tensor

from usreg.align.patches import Comparison, Image, Patches, compare
from usreg.compute import rigid

FEWEST_POINTS = 8
"""A patch with no more points than this in both sectors has no say."""


def support(comparison: Comparison) -> Tensor:
    return (comparison.shared - FEWEST_POINTS).clamp(min=0)


def weights(comparison: Comparison) -> Tensor:
    """(B, P), by maximum likelihood: a patch that fits badly, as at a catheter or a valve, counts for little."""
    correlation = comparison.correlation.clamp(0.05, 1)
    return support(comparison) * correlation / (1.04 - correlation.square())


def normal_equations(comparison: Comparison) -> tuple[Tensor, Tensor]:
    """(B, 6, 6) and (B, 6, 1)."""
    weight = weights(comparison)[:, None]
    slope = weight * comparison.correlation.clamp(min=0.3)[:, None]
    hessian = (slope @ comparison.hessian.flatten(2)).view(-1, 6, 6)
    return hessian + rigid.identity(6, weight.device) * (1e-4 * hessian + 1e-3), (weight @ comparison.gradient).mT


def refine(patches: Patches, image: Image, poses: Tensor, steps: int, stride: float = 1.3) -> tuple[Tensor, Comparison]:
    """Improve (B, 4, 4) poses that take the patches into `image`. The comparison is the one before the last step.

    Noise in the patches' own gradients makes each step too short, which `stride` makes up for.
    """
    for _ in range(steps):
        comparison = compare(patches, image, poses)
        twist = rigid.solve(*normal_equations(comparison))[..., 0].nan_to_num_(0, 0, 0)
        poses = poses @ rigid.from_twist(twist * -stride)
    return poses, comparison


def similarity(comparison: Comparison) -> Tensor:
    """(B,): the mean correlation of the patches, inside both sectors."""
    share = support(comparison)
    return (share * comparison.correlation).sum(-1) / share.sum(-1).clamp(min=1)


def evidence(comparison: Comparison) -> Tensor:
    """(B,): how much of the volume fits better than chance, less how much fits worse. It ranks rival poses."""
    return (support(comparison) * (comparison.correlation.clamp(-0.3, 0.97).atanh() - 0.35)).sum(-1)
