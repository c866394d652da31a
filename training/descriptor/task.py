"""Contrastive training: a patch must pick out its own place among all patches of the other view."""

import copy
import random

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.utils import fuse_conv_bn_eval

from usreg.align.matching import CELL, TEMPERATURE, match
from usreg.align.network import WIDEST_SIGMA, DescriptorNetwork, Layer, network_input
from usreg.align.pipeline import QUICK, RADIUS, TOLERANCE, Describer, cells_inside
from usreg.align.procrustes import robust_poses
from usreg.align.weights import serialise
from usreg.compute import rigid
from usreg.compute.backend import fast_dtype
from usreg.compute.grids import lattice, pick, sample

from ..optimiser import Muon, warm_then_linear
from ..trainer import Settings, Task
from .scenes import Scenes
from .views import COARSE, draw_views

QUERIES = 160
KEYS = 3072 / 18**3
"""The share of a view's cells to choose among: all of nearly every sector."""
VALIDATION_PAIRS = 96


class DescriptorTask(Task):
    """Given a `large` network, this one is trained on coarse views, and is saved as that one's quick network."""

    network: DescriptorNetwork

    def __init__(
        self,
        network: DescriptorNetwork,
        scenes: Scenes,
        held_out: Scenes,
        settings: Settings,
        large: DescriptorNetwork | None = None,
    ) -> None:
        self.network = network.to(scenes.grey.device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self.scenes, self.settings, self.large, self.coarse = scenes, settings, large, COARSE if large else 1.0
        if large:
            scenes.smooth(COARSE / 2)
            held_out.smooth(COARSE / 2)
        torch.manual_seed(settings.seed)
        self.held_out = [draw_views(held_out, 1, self.coarse) for _ in range(VALIDATION_PAIRS)]

    def optimiser(self) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
        optimiser = Muon(self.network.parameters(), self.settings.learning_rate, weight_decay=0.03)
        return optimiser, warm_then_linear(optimiser, self.settings.steps)

    def loss(self, network: nn.Module, step: int) -> Tensor:
        pairs = self.settings.batch
        with torch.no_grad():
            views = draw_views(self.scenes, pairs, self.coarse)
            sigma = random.choice((0, 0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.8))
            channels = network_input(views.grey, views.inside, "bilateral" if sigma else "none", sigma)
            inside = cells_inside(views.inside)
            cells = lattice(inside.shape[1:], CELL, inside.device).view(1, -1, 3)
            landed = rigid.apply(views.to_partner, cells)
            other_inside = inside.roll(pairs, 0)
            usable = inside.flatten(1) & (sample(other_inside[:, None].float(), landed, CELL)[:, 0] > 0.7)
            chance, asked = (torch.rand_like(landed[..., 0]).add_(0.01) * usable).topk(QUERIES)
            counted = chance > 0
            corners, shares = _corners(pick(landed, asked), inside.shape[1])
            shares = shares * pick(other_inside.flatten(1), corners)

        descriptors, salience = network(channels)
        own = pick(descriptors, asked) / TEMPERATURE
        others = (descriptors * inside.flatten(1)[..., None]).roll(pairs, 0)
        keys = pick(others, other_inside.flatten(1).float().topk(round(KEYS * cells.shape[1]), sorted=False).indices)
        precision = fast_dtype(own.device) if self.settings.mixed_precision else own.dtype
        # Likeness over temperature is at most 17, so its exponential cannot overflow.
        logits = (own.to(precision) @ keys.to(precision).mT).float()
        right = (own[:, :, None] * pick(others, corners)).sum(-1) - logits.exp().sum(-1, keepdim=True).log()
        # Naming any of the 8 cells around the true place is a match; sharing between them by nearness sharpens it.
        found = (right + (shares + 1e-3).log()).logsumexp(-1)
        nearness = (shares * right).sum(-1)
        hit = right.detach().logsumexp(-1).exp().clamp(max=1)
        confidence = binary_cross_entropy_with_logits(pick(salience, asked), hit, reduction="none")
        return ((0.5 * confidence - 0.7 * found - 0.3 * nearness) * counted).sum() / counted.sum().clamp(min=1)

    def validate(self) -> dict[str, float]:
        """The error of the network and Procrustes alone, before any refinement."""
        errors, inliers = [], []
        for views in self.held_out:
            features = Describer(self.network, "bilateral", WIDEST_SIGMA)(views.grey, views.inside)
            matches = match(features, QUICK.queries, QUICK.matches)
            pose = robust_poses(matches.fixed, matches.moving, TOLERANCE, QUICK.seeds, 1, RADIUS)[0]
            errors.append(rigid.embed(pose - views.to_partner[0], RADIUS).norm() * views.spacing_mm[0])
            inliers.append((rigid.apply(views.to_partner[0], matches.fixed) - matches.moving).norm(dim=1) < TOLERANCE)
        return {
            "error_mm": torch.stack(errors).median().item(),
            "within_5_mm": (torch.stack(errors) < 5).float().mean().item(),
            "right_matches": torch.stack(inliers).float().mean().item(),
        }

    def weights_file(self) -> bytes:
        """Batch normalisation is folded into the convolutions."""
        network = copy.deepcopy(self.network).eval()
        for layer in network.modules():
            if isinstance(layer, Layer) and isinstance(layer.norm, nn.BatchNorm3d):
                layer.conv, layer.norm = fuse_conv_bn_eval(layer.conv, layer.norm), nn.Identity()
        if self.large is None:
            return serialise(network)
        self.large.quick = network
        return serialise(self.large)


def _corners(points: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """(B, n, 3) -> the 8 cells around each point, and their trilinear weights."""
    position = (points / CELL + (side - 1) / 2).clamp(0, side - 1.001)[:, :, None]
    corners = position.floor() + lattice((2, 2, 2), 1, points.device).view(8, 3) + 0.5
    x, y, z = corners.long().unbind(-1)
    return (z * side + y) * side + x, (1 - (corners - position).abs()).prod(-1)
