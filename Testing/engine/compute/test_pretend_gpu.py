"""What can be shown of the GPU path without a GPU: where each tensor lives, and how often the host waits."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

import usreg
from Testing.engine.pretend_gpu import DEVICE, PretendGPU
from usreg.compute import backend
from usreg.ct.steps import refine
from usreg.simulation import Heart, Scanner, mean_error_mm, probe_movement
from usreg.simulation.chest import Chest
from usreg.simulation.procedure import Procedure


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(backend, "cuda_fault", lambda: None)
    monkeypatch.setattr(backend, "_gpu", lambda: DEVICE)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    with PretendGPU() as pretend:
        yield pretend


def counted(gpu, job):
    """The second run, since the first also uploads the weights."""
    job()
    gpu.counts.clear()
    return job(), dict(gpu.counts)


def test_the_pretend_gpu_notices_a_stray_tensor_and_each_kind_of_wait(gpu):
    there = torch.ones(3, device=DEVICE)
    with pytest.raises(AssertionError, match="mixes"):
        there + torch.ones(3)
    assert (there.sum().item(), there.tolist(), len(there[there > 0])) == (3, [1, 1, 1], 3)
    assert gpu.counts["waits"] == 3


@pytest.mark.parametrize("name", ["bilateral", "nlm"])
def test_a_registration_uploads_each_volume_once_and_waits_once(simulated_pair, gpu, name):
    pair = simulated_pair
    result, counts = counted(gpu, lambda: usreg.register(pair.fixed, pair.moving, filter=name, device="cuda"))
    assert (result.device, counts) == ("cuda", {"uploads": 2, "waits": 1})
    assert pair.error_mm(result.moving_to_fixed) < 0.5


def test_a_thorough_attempt_adds_one_wait_and_no_upload(simulated_pair, gpu):
    stranger = probe_movement(seed=77, size=64).moving
    result, counts = counted(gpu, lambda: usreg.register(simulated_pair.fixed, stranger, device="cuda"))
    assert (result.device, result.trusted, counts) == ("cuda", False, {"uploads": 2, "waits": 2})


def test_a_tracker_update_uploads_once_and_waits_once(gpu):
    beat = Procedure(1, 64, scanner=Scanner(rays=(40, 40, 80))).reference(5)
    tracker = usreg.Tracker(beat, device="cuda")
    result, counts = counted(gpu, lambda: tracker.update(beat[2]))
    assert (result.device, counts) == ("cuda", {"uploads": 1, "waits": 1})
    assert mean_error_mm(beat[0], result.moving_to_fixed, np.eye(4)) < 0.2


@pytest.mark.parametrize("function", [usreg.bilateral, usreg.nlm, usreg.preprocess])
def test_a_filter_uploads_once_and_downloads_once(simulated_pair, gpu, function):
    volume, counts = counted(gpu, lambda: function(simulated_pair.fixed, device="cuda"))
    assert counts == {"uploads": 1, "waits": 1}
    np.testing.assert_array_equal(volume.voxels, function(simulated_pair.fixed, device="cpu").voxels)


def test_the_thesis_method_keeps_to_its_device(simulated_pair, gpu):
    pair = simulated_pair
    there, here = (usreg.register(pair.fixed, pair.moving, method="thesis", device=name) for name in ("cuda", "cpu"))
    assert there.device == "cuda"
    assert mean_error_mm(pair.fixed, there.moving_to_fixed, here.moving_to_fixed) < 0.01


@pytest.mark.parametrize("kind", ["slice", "2D", "3D"])
def test_the_ct_search_keeps_to_its_device_and_never_waits_in_a_step(request, monkeypatch, kind):
    chest, rng = Chest.procedural(Heart(20), spacing_mm=2.4), np.random.default_rng(1)
    if kind == "slice":
        pair, find, options = chest.slice_pair(rng, Scanner()), usreg.register_slice, {}
    else:
        pair = chest.view(chest.probe(rng, kind == "2D"), Scanner(), kind == "2D", 200 if kind == "2D" else 64, 0)
        find, options = usreg.locate, {"esophagus": chest.esophagus if kind == "2D" else None}
    gpu, waits = request.getfixturevalue("gpu"), []

    def counting(*arguments):
        before = gpu.counts["waits"]
        refined = refine(*arguments)
        waits.append(gpu.counts["waits"] - before)
        return refined

    for module in ("cascade", "signs", "deformation"):
        monkeypatch.setattr(f"usreg.ct.{module}.refine", counting)
    result = find(pair.fixed, pair.moving, device="cuda", **options)
    assert (result.device, set(waits)) == ("cuda", {0})
    assert pair.error_mm(result.moving_to_fixed) < 2
