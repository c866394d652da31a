"""The GPU path: giving way to the CPU, and the comparison with it where there is a GPU."""

import numpy as np
import pytest
import torch

import usreg
from usreg.compute import backend
from usreg.simulation import Heart, Scanner, mean_error_mm
from usreg.simulation.chest import Chest
from usreg.simulation.procedure import Procedure

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_a_gpu_that_cannot_run_gives_way_to_the_cpu(monkeypatch, simulated_pair):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(backend, "cuda_fault", lambda: "this PyTorch cannot run on this GPU")
    result = usreg.register(simulated_pair.fixed, simulated_pair.moving)
    assert result.device == "cpu (this PyTorch cannot run on this GPU)"
    assert simulated_pair.error_mm(result.moving_to_fixed) < 0.5


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (torch.cuda.OutOfMemoryError(), "ran out of memory"),
        (
            RuntimeError("cuDNN error: CUDNN_STATUS_ARCH_MISMATCH\nmore"),
            "failed: cuDNN error: CUDNN_STATUS_ARCH_MISMATCH",
        ),
    ],
)
def test_a_gpu_that_fails_in_mid_run_gives_way_to_the_cpu(monkeypatch, error, cause):
    monkeypatch.setattr(backend, "cuda_fault", lambda: None)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)

    def job(device):
        if device.type == "cuda":
            raise error
        return device

    assert backend.run_on("cuda", job) == (backend.CPU, f"cpu (the GPU {cause})")


@pytest.mark.parametrize(
    "message", ["Expected all tensors to be on the same device", "CUDA error: device-side assert triggered"]
)
def test_a_bug_on_the_gpu_is_raised(monkeypatch, message):
    monkeypatch.setattr(backend, "cuda_fault", lambda: None)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)

    def job(device):
        if device.type == "cuda":
            raise RuntimeError(message)

    with pytest.raises(RuntimeError, match=message):
        backend.run_on("cuda", job)


def test_nothing_needs_torchs_numpy_bridge(monkeypatch, simulated_pair):
    """It is broken where torch 2.2 meets numpy 2."""

    def broken(*_):
        raise RuntimeError("Numpy is not available")

    monkeypatch.setattr(torch, "from_numpy", broken)
    monkeypatch.setattr(torch.Tensor, "numpy", broken)
    result = usreg.register(usreg.bilateral(simulated_pair.fixed), simulated_pair.moving)
    assert simulated_pair.error_mm(result.moving_to_fixed) < 1


def test_a_processor_without_bfloat16_gives_the_same_answer(monkeypatch, simulated_pair):
    usual = usreg.register(simulated_pair.fixed, simulated_pair.moving, device="cpu")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    caches = (backend.fast_dtype, usreg.weights._ready)
    try:
        for cache in caches:
            cache.cache_clear()
        plain = usreg.register(simulated_pair.fixed, simulated_pair.moving, device="cpu")
    finally:
        for cache in caches:
            cache.cache_clear()
    assert mean_error_mm(simulated_pair.fixed, plain.moving_to_fixed, usual.moving_to_fixed) < 0.1


@needs_gpu
def test_the_gpu_registers_as_the_cpu_does_and_repeats_itself(simulated_pair):
    volumes = simulated_pair.fixed, simulated_pair.moving
    cpu, *gpu = (usreg.register(*volumes, device=device) for device in ("cpu", "cuda", "cuda", "cuda"))
    assert gpu[0].device == "cuda"
    assert gpu[0].trusted
    assert mean_error_mm(volumes[0], gpu[0].moving_to_fixed, cpu.moving_to_fixed) < 0.1
    assert all(np.array_equal(again.moving_to_fixed, gpu[0].moving_to_fixed) for again in gpu[1:])


@needs_gpu
@pytest.mark.parametrize("name", ["bilateral", "nlm"])
def test_the_gpu_filters_as_the_cpu_does(simulated_pair, name):
    cpu, gpu = (getattr(usreg, name)(simulated_pair.fixed, device=device).voxels for device in ("cpu", "cuda"))
    assert abs(cpu.astype(int) - gpu).max() <= 2


@needs_gpu
def test_the_gpu_tracks():
    procedure = Procedure(1, 64, jerks=(0.5,), scanner=Scanner(rays=(40, 40, 80)))
    reference = procedure.reference(8)
    tracker = usreg.Tracker(reference, device="cuda")
    for frame in procedure.frames(1):
        result = tracker.update(frame.volume)
        assert (result.device, result.trusted) == ("cuda", True)
        assert mean_error_mm(reference[0], result.moving_to_fixed, frame.moving_to_fixed) < 2


@needs_gpu
def test_the_gpu_finds_the_ultrasound_in_the_ct():
    chest, rng = Chest.procedural(Heart(20), spacing_mm=2.0), np.random.default_rng(0)
    view, planes = chest.view(chest.probe(rng, False), Scanner(), False, 80, 0), chest.slice_pair(rng, Scanner())
    located = usreg.locate(view.fixed, chest.ct, esophagus=chest.esophagus, device="cuda")
    for pair, result in ((view, located), (planes, usreg.register_slice(planes.fixed, planes.moving, device="cuda"))):
        assert (result.device, result.trusted) == ("cuda", True)
        assert pair.error_mm(result.moving_to_fixed) < 2
