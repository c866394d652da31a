"""Telling which frame of a heartbeat a new volume is most like."""

from typing import NamedTuple

import torch
from torch import Tensor

from usreg.align.patches import FLAT, Image, tiles, zero_where_nan
from usreg.align.pipeline import PATCH_SIDE
from usreg.compute.grids import lattice
from usreg.scan.working_grid import COVERED

PHASE_PATCHES = 64


class PhaseTable(NamedTuple):
    """The patches that change most over the beat, in every frame."""

    points: Tensor
    valid: Tensor
    grey: Tensor
    squares: Tensor
    likeness: Tensor
    """(frames, frames): the score of each frame against each."""

    @classmethod
    def of(cls, grids: Tensor) -> "PhaseTable":
        sparse = grids[:, :, ::2, ::2, ::2]
        valid = (sparse[:, 1] > COVERED).all(0)
        grey = (sparse[:, 0] / sparse[:, 1]).where(valid, 0)
        grey, valid = tiles(grey[None], PATCH_SIDE, 0)[0], tiles(valid[None, None].float(), PATCH_SIDE, 0)[0]
        chosen = grey.var(1).sum(-1).topk(min(PHASE_PATCHES, len(grey))).indices
        points = lattice(sparse.shape[2:], 2, grids.device).permute(3, 0, 1, 2) - 0.5
        points = tiles(points[None], PATCH_SIDE, 0)[0, chosen].transpose(0, 1).flatten(1)[None]
        grey = (grey[chosen] - grey[chosen].mean((1, 2), keepdim=True)) * valid[chosen]
        table = cls(points, valid[chosen, 0], grey, grey.square(), likeness=grey.new_empty(0))
        return table._replace(likeness=torch.stack([table._scores(frame.clone()) for frame in grey.unbind(1)]))

    def nearest(self, image: Image, pose: Tensor) -> tuple[Tensor, Tensor]:
        """(1,) each: the frame most like the image, and -1 or 1 if the image lies midway to a neighbour, else 0.

        A blend has less noise, and would always score higher than a frame. The image is taken to lie between two
        frames if it is more like the second than the first frame itself is, by more than it prefers the first.
        """
        scores = self.scores(image, pose)
        best = scores.argmax(0, keepdim=True)
        usual = self.likeness[best][0]
        usual = usual * (scores.sum() - scores[best]) / (usual.sum() - usual[best]).clamp(min=1e-3)
        usual = torch.minimum(usual, 0.97 * scores[best])  # so that a near tie always means midway
        sides = torch.cat([best - 1, best + 1]) % len(scores)
        pull, side = (2 * scores[sides] - usual[sides] - scores[best]).max(0, keepdim=True)
        return best, (2 * side - 1) * (pull > 0)

    def scores(self, image: Image, pose: Tensor) -> Tensor:
        return self._scores(image.at(pose[None], self.points).view_as(self.valid))

    def _scores(self, seen: Tensor) -> Tensor:
        """(frames,): how well each frame's patches correlate with `seen`, which is overwritten."""
        valid = zero_where_nan(self.valid, seen)
        count = valid.sum(1, keepdim=True) + 1e-3
        seen = seen.nan_to_num_(0).mul_(valid)
        seen = (seen - seen.sum(1, keepdim=True) / count) * valid
        total, shared = (self.grey @ torch.stack([valid, seen], 2)).unbind(2)
        own = ((self.squares @ valid[..., None])[..., 0] - total**2 / count).clamp(min=0)
        correlation = shared * ((own + FLAT * count) * (seen.square().sum(1, keepdim=True) + FLAT * count)).rsqrt()
        return (count * correlation).sum(0)
