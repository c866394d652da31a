"""Non-local means (Buades et al., 2005) over 3³ patches."""

from itertools import product

from torch import Tensor
from torch.nn.functional import pad

WINDOW, STEP, STRENGTH = 11, 2, 25.0
_RUN, _GPU_RUN = 1 << 17, 1 << 25  # voxels worked on at once: on the CPU, what stays in the cache


def non_local_means(grey: Tensor, inside: Tensor, window: int, strength: float = STRENGTH, step: int = 1) -> Tensor:
    """(B, D, H, W) grey levels of 255 and their mask -> float32, zero outside.

    The padded volume is treated as one long row, in which every 3D offset is a shift. Two voxels weigh each
    other alike, so each pair is compared once.
    """
    reach = window // 2 // step * step
    margin = reach + 1
    padded = pad(grey.float(), (margin, 0, margin, 0, margin, margin))
    values, counted = padded.flatten(), pad(inside, (margin, 0, margin, 0, margin, margin)).flatten().float()
    row, plane = padded.shape[3], padded.shape[2] * padded.shape[3]
    halo = plane + row + 1
    offsets = product(range(-reach, reach + 1, step), repeat=3)
    shifts = [shift for k, j, i in offsets if (shift := k * plane + j * row + i) > 0]

    total, weight = values * counted, counted.clone()
    end = len(values) - margin * plane
    run = max(_GPU_RUN if grey.is_cuda else _RUN, 4 * plane)
    values, counted = pad(values, (0, shifts[-1] + halo)), pad(counted, (0, shifts[-1]))
    total, weight = pad(total, (0, shifts[-1])), pad(weight, (0, shifts[-1]))
    for start in range(margin * plane + margin * row + margin, end, run):
        here = slice(start, min(start + run, end))
        patches = values[here.start - halo : here.stop + halo]
        for shift in shifts:
            there = slice(here.start + shift, here.stop + shift)
            distance = (patches - values[there.start - halo : there.stop + halo]).square_()
            for stride in (plane, row, 1):
                distance = (distance[: -2 * stride] + distance[stride:-stride]).add_(distance[2 * stride :])
            likeness = distance.mul_(-1 / (27 * strength**2)).clamp_(min=-30).exp_()
            likeness.mul_(counted[here]).mul_(counted[there])
            for mine, other in ((here, there), (there, here)):
                total[mine].addcmul_(likeness, values[other])
                weight[mine].add_(likeness)
    means = total.div_(weight.clamp_(min=1))[: padded.numel()].view_as(padded)
    return means[:, margin:-margin, margin:, margin:]
