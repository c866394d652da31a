"""Supervised regression of the motion, with the paper's loss and optimiser."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from usreg.papers import dahman

from ..trainer import Settings, Task

LANDMARKS = ((-12, 30), (12, 30), (-25, 55), (0, 55), (25, 55), (-35, 75), (0, 80), (35, 75))
"""Eight points of the ultrasound image: mm across the beam, and mm from the apex along it."""


class Pairs(NamedTuple):
    images: Tensor
    """(n, 2, side, side)"""
    targets: Tensor
    """(n, 3): mm, mm and degrees."""


class SliceTask(Task):
    network: dahman.SliceNetwork
    largest_gradient = None

    def __init__(self, network: dahman.SliceNetwork, training: Pairs, held_out: Pairs, settings: Settings) -> None:
        self.network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.training, self.held_out, self.settings = training, held_out, settings

    def optimiser(self) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
        steps = self.settings.steps
        optimiser = torch.optim.SGD(self.network.parameters(), self.settings.learning_rate, momentum=0.9, fused=True)
        return optimiser, torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / (0.03 * steps), 1, (1 - step / steps) / 0.5)
        )

    def loss(self, network: nn.Module, step: int) -> Tensor:
        """Squared millimetres and squared degrees, with equal weights."""
        chosen = torch.randint(len(self.training.targets), (self.settings.batch,))
        found = network(self.training.images[chosen].float())
        return (found.float() - self.training.targets[chosen]).square().sum(1).mean()

    def validate(self) -> dict[str, float]:
        found = torch.cat([self.network(images.float()) for images in self.held_out.images.split(32)]).float()
        return figures(found, self.held_out.targets)

    def weights_file(self) -> bytes:
        return dahman.serialise(self.network)


def figures(found: Tensor, truth: Tensor) -> dict[str, float]:
    """The paper's three medians, for (n, 3) motions."""
    return {
        "error_mm": (landmarks(found) - landmarks(truth)).abs().median().item(),
        "translation_mm": (found - truth)[:, :2].norm(dim=1).median().item(),
        "rotation_deg": (found - truth)[:, 2].abs().median().item(),
    }


def landmarks(motions: Tensor) -> Tensor:
    """(n, 3) -> (n, 8): where each motion takes the landmarks, as complex numbers."""
    points = torch.view_as_complex(motions.new_tensor(LANDMARKS))
    return points * (-1j * motions[:, 2:].deg2rad()).exp() + torch.complex(motions[:, :1], motions[:, 1:2])
