"""Images with less speckle, made from the (F, T, W, D) frames of a loop along its rays."""

import torch
from torch import Tensor

from usreg.compute.grids import blur
from usreg.ct.neighbourhoods import Neighbourhoods

SPECKLE = [0.3, 1.5, 1.5]
"""The blur, in dense rays and samples, under which frames are compared."""
PATCH_MM = 5.0
UNLIKE = 0.7
"""A frame counts e times less for each such share by which it differs more than speckle does."""
LEAST_FRAMES = 8
"""Of fewer frames even the two most alike may differ by more than speckle."""


def despeckled(frames: Tensor, gaps_mm: dict[int, float]) -> Tensor:
    """Each patch of each frame, averaged with that patch in the frames where it looks the same.

    So what lies still is averaged over the whole loop, and a moving wall only over frames that show it in one place.
    """
    if len(frames) < LEAST_FRAMES:
        return frames
    patches, smooth = Neighbourhoods(frames[0], gaps_mm, PATCH_MM), blur(frames, SPECKLE)
    differences = patches.gather((smooth[:, None] - smooth).square_()) + 1e-9
    speckle = differences.kthvalue(2, 1).values.amin(0)  # the least is each frame's own
    weights = ((1 - differences / speckle).clamp_(-20, 0) / UNLIKE).softmax(1)
    return (patches.spread(weights) * frames).sum(1)


def two_halves(frames: Tensor) -> Tensor:
    """(2, T, W, D): the mean of the frames at each end of the loop's main change, as from relaxed to contracted."""
    changes = blur(frames - frames.mean(0), SPECKLE).flatten(1)
    main = torch.linalg.eigh(changes @ changes.T).eigenvectors[:, -1]
    weights = torch.stack([main, -main]).clamp_(min=1e-6)
    return torch.tensordot(weights / weights.sum(1, keepdim=True), frames, 1)
