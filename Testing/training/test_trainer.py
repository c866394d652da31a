"""The training loop: curves, precision, resumption and several processes."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from Testing.training.line import SETTINGS, Line, run
from usreg import InputError
from usreg.compute.backend import CPU, fast_dtype

SCRIPT = ["-m", "Testing.training.line"]


def python(pytestconfig, *arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=pytestconfig.rootpath, env=os.environ | environment, capture_output=True)


def test_a_run_leaves_its_settings_curves_and_validations(tmp_path):
    history = run(Line(), tmp_path)
    assert [entry["step"] for entry in history] == list(range(0, 61, 10))
    assert history[-1]["error_mm"] < 0.05 < 1 < history[0]["error_mm"]
    assert json.loads((tmp_path / "config.json").read_text())["learning_rate"] == 0.1
    assert json.loads((tmp_path / "validation.json").read_text()) == history
    curve = EventAccumulator(str(tmp_path / "curves")).Reload().Scalars("validation/error_mm")
    assert [point.value for point in curve] == pytest.approx([entry["error_mm"] for entry in history])


@pytest.mark.parametrize("mixed", [False, True])
def test_precision_follows_the_settings(tmp_path, mixed):
    task, seen = Line(), set()
    task.network = torch.nn.Sequential(task.network)
    task.network[0].register_forward_hook(lambda _, __, output: seen.add(output.dtype))
    run(task, tmp_path, replace(SETTINGS, steps=2, mixed_precision=mixed))
    assert seen == {fast_dtype(CPU) if mixed else torch.float32}


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_run_resumes_to_the_same_weights(tmp_path, pytestconfig):
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    assert python(pytestconfig, *SCRIPT, killed, KILLED_AT="25").returncode == -9
    steps = []
    assert run(Line(steps.append), killed) == run(Line(), whole)
    assert steps == list(range(20, 60))
    assert (killed / "weights.safetensors").read_bytes() == (whole / "weights.safetensors").read_bytes()


def test_a_folder_that_holds_another_run_is_refused(tmp_path):
    run(Line(), tmp_path)
    with pytest.raises(InputError, match="other seed, data"):
        run(Line(), tmp_path, replace(SETTINGS, seed=1, data="others"))
    (tmp_path / "checkpoint.pt").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        run(Line(), tmp_path)


def test_divergence_stops_the_run_and_keeps_the_last_good_weights(tmp_path):
    task = Line(lambda step: step == 15 and task.network.weight.data.fill_(torch.nan))
    with pytest.raises(InputError, match="diverged by step 20"):
        run(task, tmp_path)
    assert json.loads((tmp_path / "validation.json").read_text())[-1]["step"] == 10


def test_two_processes_draw_their_own_batches_and_share_one_network(tmp_path, pytestconfig):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    finished = python(pytestconfig, *torchrun, *SCRIPT, tmp_path, **loopback)
    assert finished.returncode == 0, finished.stderr.decode()
    (batch, weight), (other_batch, other_weight) = (torch.load(tmp_path / f"rank-{rank}.pt") for rank in (0, 1))
    assert not torch.equal(batch, other_batch)
    assert torch.equal(weight, other_weight)
    assert weight.item() == pytest.approx(2, abs=0.05)
