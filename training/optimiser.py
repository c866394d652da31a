"""Muon for convolution kernels and biases. torch's own takes only matrices."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from usreg.compute.backend import fast_dtype


class Muon(torch.optim.Optimizer):
    """Momentum whose singular values are all set near 1 (Jordan et al., 2024). Vectors take Adam's step.

    So do matrices of over `largest` values.
    """

    def __init__(
        self, parameters: Iterable[nn.Parameter], lr: float, weight_decay: float, largest: float = math.inf
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self.largest = largest

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                state, gradient = self.state[parameter], parameter.grad
                momentum = state.setdefault("momentum", gradient.clone()).lerp_(gradient, 0.1)
                if parameter.ndim == 1 or parameter.numel() > self.largest:
                    power = state.setdefault("power", gradient.square()).lerp_(gradient.square(), 0.02)
                    update = momentum / (power.sqrt() + 1e-8)
                else:
                    matrix = gradient.lerp(momentum, 0.9).flatten(1)
                    update = (_orthogonalised(matrix) * (0.2 * max(matrix.shape) ** 0.5)).reshape(parameter.shape)
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.add_(update, alpha=-group["lr"])


def warm_then_linear(optimiser: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LRScheduler:
    """The rate rises over the first 3% of the steps, and falls to nothing over the last 70%."""
    return torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.03 * steps), 1, (1 - step / steps) / 0.7)
    )


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = (matrix / (matrix.norm() + 1e-9)).to(fast_dtype(matrix.device))
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix.float()
