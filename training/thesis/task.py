"""Unsupervised training on pairs of patches, with the thesis's optimiser and schedule."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from usreg.papers.thesis import weights
from usreg.papers.thesis.alignment import align
from usreg.papers.thesis.network import AffineNetwork
from usreg.papers.thesis.patches import cut, place_patches
from usreg.papers.thesis.scans import PatchSize
from usreg.simulation import mean_error_mm
from usreg.simulation.poses import direction, motion

from ..optimiser import Muon, warm_then_linear
from ..trainer import Settings, Task
from .loss import dissimilarity, penalty
from .recordings import Case

EPOCHS = 60
EPOCHS_AT_ONE_RATE = 25
DRAWS = 16
"""A batch is cut in at most this many draws, each from one pair of volumes."""
LARGEST_FOR_MUON = 200_000
"""Making the head's two large matrices orthogonal would take as long as the rest of a step."""


class ThesisTask(Task):
    """An epoch is a sixtieth of the steps, so that the schedules keep their shape in a run of any length."""

    network: AffineNetwork
    largest_gradient = None

    def __init__(
        self, network: AffineNetwork, size: PatchSize, cases: list[Case], held_out: list[Case], settings: Settings
    ) -> None:
        self.network, self.size, self.held_out, self.settings = network, size, held_out, settings
        self.pairs = [(c.fixed.scan, c.moving.scan, place_patches(c.fixed.scan, c.moving.scan, size)) for c in cases]
        self.patch_counts = torch.tensor([float(len(patches)) for *_, patches in self.pairs])

    def epoch(self, step: int) -> int:
        return step * EPOCHS // self.settings.steps

    def optimiser(self) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
        steps, rate = self.settings.steps, self.settings.learning_rate
        if self.settings.options["muon"]:
            muon = Muon(self.network.parameters(), rate, weight_decay=0.03, largest=LARGEST_FOR_MUON)
            return muon, warm_then_linear(muon, steps)
        adam = torch.optim.Adam(self.network.parameters(), rate, fused=True)
        return adam, torch.optim.lr_scheduler.LambdaLR(
            adam, lambda step: 0.1 ** (self.epoch(step) // EPOCHS_AT_ONE_RATE)
        )

    def loss(self, network: nn.Module, step: int) -> Tensor:
        pairs = self.draw()
        affines = network(pairs[:, :1], pairs[:, 1:2])
        epoch = EPOCHS if self.settings.start else self.epoch(step)  # the early penalty would undo a trained network
        return (dissimilarity(pairs, affines) + penalty(affines, epoch)).mean()

    def draw(self) -> Tensor:
        """A batch as from `cut`, in which every patch of every pair is as likely as any other."""
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        counts = [len(part) for part in np.array_split(range(self.settings.batch), min(self.settings.batch, DRAWS))]
        parts = []
        for count, chosen in zip(counts, self.patch_counts.multinomial(len(counts), True).tolist(), strict=True):
            fixed, moving, patches = self.pairs[chosen]
            in_fixed = in_moving = rng.choice(patches, count)
            if self.settings.options["augment"]:
                in_fixed, in_moving = np.stack([_varied(patch, rng) for patch in in_fixed], 1)
            parts.append(cut(fixed, moving, in_fixed, in_moving, self.size.side))
        pairs = torch.cat(parts)
        if self.settings.options["augment"]:
            gain, gamma = torch.randn(2, len(pairs), 1, 1, 1, 1, device=pairs.device).mul(0.2).exp()
            pairs[:, :2] = gain * pairs[:, :2] ** gamma
        return pairs

    def validate(self) -> dict[str, float]:
        """With several passes, `one_pass_mm` is the error by the thesis's own protocol."""
        sizes = {"error_mm": self.size}
        if self.size.passes > 1:
            sizes["one_pass_mm"] = replace(self.size, passes=1)
        errors = []
        for fixed, moving, truth in self.held_out:
            assert truth is not None
            found = [align(self.network, fixed.scan, moving.scan, size) for size in sizes.values()]
            errors.append([mean_error_mm(fixed.volume, matrix, truth) for matrix in (*found, np.eye(4))])
        return dict(zip((*sizes, "doing_nothing_mm"), np.mean(errors, 0).tolist(), strict=True))

    def weights_file(self) -> bytes:
        return weights.serialise(self.network, self.size, self.settings.options["filter"])


def _varied(patch: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The patch turned any way, perhaps mirrored, and zoomed; and the same with a small motion added."""
    view = motion(direction(rng) * rng.uniform(0, 180), rng.normal(0, 0.1, 3))
    view[:3, :3] *= rng.choice((-1, 1)) * rng.uniform(0.7, 1.1)
    added = motion(direction(rng) * rng.uniform(0, 10), direction(rng) * rng.uniform(0, 0.2))
    return patch @ view, patch @ view @ added
