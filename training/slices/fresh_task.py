"""Training beyond the paper: new pairs for every step, a loss on each cell's vote, and Muon."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from usreg.papers import dahman

from ..optimiser import Muon, warm_then_linear
from ..trainer import Settings, Task
from .planes import LIMITS, another_look, as_planes, cut_pairs, moved, pixels
from .task import figures, landmarks

UNIT = 8.0
"""The mm that a vote of 1 stands for."""
SMALL_MOTIONS = 0.5
"""The share of the pairs whose motion is shrunk, as the later passes meet it."""
VALIDATION_PAIRS = 200


class Voting(nn.Module):
    """The network, and the shift that each cell of its last feature map votes for. Only the network is kept."""

    def __init__(self, kept: dahman.SliceNetwork) -> None:
        super().__init__()
        self.kept = kept
        for branch in (kept.us, kept.ct):  # ImageNet's edge filters serve, and their gradient costs a third of a step
            branch[:2].requires_grad_(False)
        self.votes = nn.Conv2d(dahman.HEADS[kept.stages][0][-1], 2, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        cells = self.kept.head[:-2](self.kept.features(images))
        return self.kept.head[-2:](cells).float(), UNIT * self.votes(cells).float()


class FreshSliceTask(Task):
    network: Voting
    largest_gradient = None

    def __init__(self, network: dahman.SliceNetwork, training: Tensor, held_out: Tensor, settings: Settings) -> None:
        """`training` and `held_out` come from `scan_planes`."""
        self.network = Voting(network).to(training.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.training, self.settings = training, settings
        rng = np.random.default_rng(settings.seed)
        self.truth = rng.uniform(-1, 1, (min(len(held_out), VALIDATION_PAIRS), 3)) * LIMITS
        chosen = rng.permutation(len(held_out))
        self.held_out = [as_planes(held_out[n], motion) for n, motion in zip(chosen, self.truth, strict=False)]

    def optimiser(self) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
        learned = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        optimiser = Muon(learned, self.settings.learning_rate, weight_decay=0.03)
        return optimiser, warm_then_linear(optimiser, self.settings.steps)

    def loss(self, network: nn.Module, step: int) -> Tensor:
        """In mm: the mean error at the landmarks, and that of the votes inside the sector."""
        count, side, device = self.settings.batch, self.network.kept.side, self.training.device
        motions = (2 * torch.rand(count, 3) - 1) * torch.tensor(LIMITS)
        motions = (motions * (torch.rand(count, 1) / SMALL_MOTIONS).clamp(max=1)).to(device)
        grey, units = cut_pairs(self.training[torch.randint(len(self.training), (count,))], motions, side)
        found, votes = network(dahman.normalised(*another_look(grey, units)))

        inside = adaptive_avg_pool2d((grey > 0.5).float(), votes.shape[2:])
        cells = pixels(votes.shape[-1], device)
        misses = (torch.complex(*votes.unbind(1)) - (moved(cells, motions) - cells)).abs()
        return (landmarks(found) - landmarks(motions)).abs().mean() + (misses * inside).sum() / inside.sum()

    def validate(self) -> dict[str, float]:
        """With all the network's passes, and with one, as in the paper."""

        def errors(passes: int | None) -> dict[str, float]:
            found = [
                dahman.to_parameters(
                    np.linalg.inv(ct.probe_to_world) @ dahman.find_pose(self.network.kept, us, ct, passes)
                )
                for us, ct in self.held_out
            ]
            return figures(*(torch.tensor(np.array(motions)).float() for motions in (found, self.truth)))

        return errors(None) | {"one_pass_mm": errors(1)["error_mm"]}

    def weights_file(self) -> bytes:
        return dahman.serialise(self.network.kept)
