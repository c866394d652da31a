"""The one training loop, on Accelerate: any device, mixed precision, torchrun, curves and resumption."""

import time
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import AutocastKwargs, GradScalerKwargs, broadcast_object_list, set_seed
from torch import Tensor, nn
from tqdm import tqdm

from usreg.compute.backend import CPU, cuda_fault, fast_dtype
from usreg.errors import InputError

from .run_folder import RunFolder

CHECKPOINT_SECONDS = 60.0
LOG_STEPS = 50
"""Reading the loss makes the host wait for the GPU, so it is read this seldom."""


@dataclass(frozen=True)
class Settings:
    """What decides the outcome of a run. It is saved as `config.json`."""

    network: str
    steps: int
    batch: int
    """For each process."""
    learning_rate: float
    seed: int = 0
    mixed_precision: bool = True
    validations: int = 10
    held_out: float = 0.2
    """The share of the patients kept for validation."""
    start: str = ""
    """The weights file to start from, "shipped", or "" for random weights."""
    options: dict[str, Any] = field(default_factory=dict)
    """What only this network understands."""
    data: str = ""
    """A fingerprint of the recordings, so that a run never resumes on others."""


class Task(ABC):
    """A network, its data and its loss."""

    network: nn.Module
    largest_gradient: float | None = 2.0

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


def make_accelerator(device: str, mixed_precision: bool, out: Path) -> Accelerator:
    """Mixed precision is bfloat16 where the hardware has it, float16 on older GPUs, and off on older CPUs."""
    if device == "cuda" and (fault := cuda_fault()):
        raise InputError(f"--device cuda: {fault}")
    on_cpu = device == "cpu" or not torch.cuda.is_available()
    native = fast_dtype(CPU if on_cpu else torch.device("cuda")) == torch.bfloat16
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = mixed_precision
    # Accelerate allows one precision in a process, so full precision is asked for through the handlers.
    return Accelerator(
        cpu=on_cpu,
        mixed_precision="bf16" if native else "no" if on_cpu else "fp16",
        kwargs_handlers=[AutocastKwargs(enabled=mixed_precision), GradScalerKwargs(enabled=mixed_precision)],
        log_with="tensorboard",
        project_dir=out,
    )


def take_step(
    task: Task, network: nn.Module, optimiser: torch.optim.Optimizer, accelerator: Accelerator, step: int
) -> Tensor:
    """`network` and `optimiser` are as the accelerator has prepared them. Returns the loss."""
    loss = task.loss(network, step)
    accelerator.backward(loss)
    if task.largest_gradient is not None:
        accelerator.clip_grad_norm_(task.network.parameters(), task.largest_gradient)
    optimiser.step()
    optimiser.zero_grad()
    return loss


def train(task: Task, settings: Settings, accelerator: Accelerator, out: Path) -> list[dict[str, float]]:
    """Train, or go on from the checkpoint in `out`. Returns the validations, the first from before any step."""
    optimiser, schedule = task.optimiser()
    network, optimiser = accelerator.prepare(task.network, optimiser)
    parts = {"network": task.network, "optimiser": optimiser, "schedule": schedule}
    if accelerator.scaler is not None:
        parts["scaler"] = accelerator.scaler
    folder, leads = RunFolder(out), accelerator.is_main_process
    saved = broadcast_object_list([folder.open(asdict(settings)) if leads else None])[0]
    done, history = (saved["step"], saved["history"]) if saved else (0, [])
    if saved:
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        accelerator.print(f"resuming after step {done} of {settings.steps}")
    accelerator.init_trackers("curves", init_kwargs={"tensorboard": {"purge_step": done + 1}})

    def validate(step: int) -> None:
        task.network.eval()
        with torch.no_grad():
            figures = task.validate()
        task.network.train()
        accelerator.log({f"validation/{name}": value for name, value in figures.items()}, step)
        if leads:
            tqdm.write(f"step {step}: " + ", ".join(f"{name} {value:.3f}" for name, value in figures.items()))
        history.append({"step": step, **figures})

    if not saved:
        validate(0)
    every, last_saved = max(settings.steps // settings.validations, 1), time.monotonic()
    parameters = list(task.network.parameters())
    steps = range(done + 1, settings.steps + 1)
    for step in tqdm(steps, total=settings.steps, initial=done, disable=None if leads else True):
        set_seed(hash((settings.seed, step, accelerator.process_index)) % 2**32)
        loss = take_step(task, network, optimiser, accelerator, step - 1)
        schedule.step()
        if step % LOG_STEPS == 1:
            accelerator.log({"loss": loss.item(), "learning_rate": schedule.get_last_lr()[0]}, step)

        due = step % every == 0 or step == settings.steps
        if due or (leads and time.monotonic() - last_saved > CHECKPOINT_SECONDS):
            if not all(parameter.isfinite().all() for parameter in parameters):
                raise InputError(f"training diverged by step {step}; start a new run with a lower --learning-rate")
            if due:
                validate(step)
            if leads:
                states = {name: part.state_dict() for name, part in parts.items()}
                folder.save({"step": step, "history": history, **states}, task.weights_file())
            last_saved = time.monotonic()
    for tracker in accelerator.trackers:  # not `end_training`, which would part the processes before the next fold
        tracker.finish()
    return history
