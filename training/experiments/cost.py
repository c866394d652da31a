"""Time and memory of the thesis's network in full and in mixed precision."""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from accelerate import Accelerator

from usreg.papers.thesis.network import AffineNetwork

from ..tables import markdown
from ..thesis.loss import dissimilarity
from ..thesis.recipe import patch_size
from ..trainer import Settings, make_accelerator

LONGEST_TIMING_S = 3.0


def cost_table(settings: Settings, device: str, out: Path) -> str:
    """For one batch of random patches: what the network costs does not depend on what it sees."""
    rows = []
    for name, mixed in (("full", False), ("mixed", True)):
        accelerator = make_accelerator(device, mixed, out)
        target = accelerator.device
        jobs = partial(_jobs, settings, accelerator)
        memory = _peak_bytes(jobs, target)
        training, inference = (_seconds(job, target) * 1000 for job in jobs())
        label = f"{name} ({accelerator.mixed_precision if mixed else 'fp32'})"
        rows.append([label, f"{training:.1f}", f"{memory / 1e6:.0f}", f"{inference:.1f}"])
        accelerator.free_memory()
    where = torch.cuda.get_device_name(target) if target.type == "cuda" else "the CPU, in CPU time"
    header = ["Precision", "Training step, ms", "Peak memory in training, MB", "Inference, ms"]
    return f"{settings.batch} pairs of {settings.options['side']}³ patches on {where}:\n\n{markdown(header, rows)}"


def _jobs(settings: Settings, accelerator: Accelerator) -> tuple[Callable[[], None], Callable[[], None]]:
    """A training step and an inference. One step is taken first, so that the optimiser's state exists."""
    side = patch_size(settings).side
    network = AffineNetwork(side, settings.options["checkpointing"]).to(accelerator.device)
    network = accelerator.prepare_model(network, evaluation_mode=True)  # so that it waits for no other process
    optimiser = accelerator.prepare_optimizer(torch.optim.Adam(network.parameters(), fused=True))
    pairs = torch.rand(settings.batch, 3, side, side, side, device=accelerator.device)

    def step() -> None:
        accelerator.backward(dissimilarity(pairs, network.train()(pairs[:, :1], pairs[:, 1:2])).mean())
        optimiser.step()
        optimiser.zero_grad()

    @torch.no_grad()
    def infer() -> None:
        network.eval()(pairs[:, :1], pairs[:, 1:2])

    step()
    return step, infer


def _seconds(job: Callable[[], None], device: torch.device) -> float:
    """The median of as many runs as fit the time allowed."""

    def clock() -> float:
        if device.type != "cuda":
            return time.process_time()
        torch.cuda.synchronize(device)
        return time.perf_counter()

    times: list[float] = []
    while sum(times) < LONGEST_TIMING_S and len(times) < 15:
        started = clock()
        job()
        times.append(clock() - started)
    return statistics.median(times)


def _peak_bytes(jobs: Callable[[], tuple[Callable[[], None], ...]], device: torch.device) -> int:
    """The most held in tensors during a step: parameters, Adam's state, the batch, activations and gradients."""
    if device.type == "cuda":
        before = torch.cuda.memory_allocated(device)
        step, _ = jobs()
        torch.cuda.reset_peak_memory_stats(device)  # cuDNN's trials in the first step take what they can get
        step()
        return torch.cuda.max_memory_allocated(device) - before
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        jobs()[0]()
    with TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        profile.export_chrome_trace(str(trace))
        events = [
            event["args"] for event in json.loads(trace.read_bytes())["traceEvents"] if event["name"] == "[memory]"
        ]
    return max(event["Total Allocated"] for event in events) - min(e["Total Allocated"] - e["Bytes"] for e in events)
