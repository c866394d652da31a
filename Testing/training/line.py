"""A task that trains in milliseconds. As a script, it trains into the folder given."""

import os
import signal
import sys
from pathlib import Path

import torch
from safetensors.torch import save

from training.trainer import Settings, Task, make_accelerator, train

SETTINGS = Settings("line", steps=60, batch=8, learning_rate=0.1, validations=6, mixed_precision=False)


class Line(Task):
    """Fits y = 2x - 1. `before_step` is called with each step's number."""

    def __init__(self, before_step=lambda step: None):
        torch.manual_seed(0)
        self.network, self.before_step, self.drawn = torch.nn.Linear(1, 1), before_step, []

    def optimiser(self):
        optimiser = torch.optim.Adam(self.network.parameters(), SETTINGS.learning_rate, (0.6, 0.9))
        return optimiser, torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.98)

    def loss(self, network, step):
        self.before_step(step)
        x = torch.randn(SETTINGS.batch, 1)
        self.drawn.append(x)
        return (network(x) - (2 * x - 1)).square().mean()

    def validate(self):
        x = torch.linspace(-1, 1, 9)[:, None]
        return {"error_mm": (self.network(x) - (2 * x - 1)).abs().mean().item()}

    def weights_file(self):
        return save(self.network.state_dict())


def run(task, out, settings=SETTINGS):
    accelerator = make_accelerator("cpu", settings.mixed_precision, out)
    history = train(task, settings, accelerator, out)
    accelerator.end_training()
    return history


if __name__ == "__main__":
    out, killed_at = Path(sys.argv[1]), int(os.environ.get("KILLED_AT", -1))
    task = Line(lambda step: step == killed_at and os.kill(os.getpid(), signal.SIGKILL))
    run(task, out)
    torch.save((task.drawn[0], task.network.weight.detach()), out / f"rank-{os.environ.get('RANK', 0)}.pt")
