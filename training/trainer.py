"""The one training loop, on Accelerate: any device, mixed precision, torchrun, curves and resumption."""

import json
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch import Tensor, nn
from tqdm import tqdm

from usreg.errors import InputError


@dataclass(frozen=True)
class Settings:
    """What decides the outcome of a run. It is saved as `config.json`."""

    network: str
    steps: int
    batch: int
    learning_rate: float
    seed: int = 0
    mixed_precision: bool = True
    validations: int = 10


class Task(ABC):
    """A network, its data and its loss."""

    network: nn.Module

    @abstractmethod
    def optimiser(self) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]: ...

    @abstractmethod
    def loss(self, network: nn.Module, step: int) -> Tensor:
        """Draw a batch with torch's global generator, which the trainer seeds for each step and process."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Figures on held-out data, among them `error_mm`."""

    @abstractmethod
    def weights_file(self) -> bytes: ...


def train(task: Task, settings: Settings, accelerator: Accelerator, out: Path) -> list[dict[str, float]]:
    """Train, or go on from the checkpoint in `out`. Returns the validations, the first from before any step."""
    optimiser, schedule = task.optimiser()
    network, optimiser = accelerator.prepare(task.network, optimiser)
    accelerator.register_for_checkpointing(schedule)
    accelerator.init_trackers("curves")
    config = out / "config.json"
    if config.exists() and json.loads(config.read_text()) != asdict(settings):
        raise InputError(f"{out}: holds a run with other settings; choose another folder")
    if accelerator.is_main_process:
        config.write_text(json.dumps(asdict(settings), indent=1))

    def validate(step: int) -> dict[str, float]:
        task.network.eval()
        with torch.no_grad():
            figures = task.validate()
        task.network.train()
        accelerator.log({f"validation/{name}": value for name, value in figures.items()}, step)
        accelerator.print(f"step {step}:", ", ".join(f"{name} {value:.3f}" for name, value in figures.items()))
        return {"step": step, **figures}

    history = [validate(0)]
    every = max(settings.steps // settings.validations, 1)
    for step in tqdm(range(settings.steps), disable=None if accelerator.is_main_process else True):
        set_seed(hash((settings.seed, step, accelerator.process_index)) % 2**32)
        loss = task.loss(network, step)
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if step % 50 == 0:
            accelerator.log({"loss": loss.item()}, step)
        if (step + 1) % every == 0 or step + 1 == settings.steps:
            history.append(validate(step + 1))
            if accelerator.is_main_process:
                (out / "weights.safetensors").write_bytes(task.weights_file())
    accelerator.end_training()
    return history
