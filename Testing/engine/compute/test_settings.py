"""The caller's torch settings change no result, and are as they were afterwards."""

import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing, numpy as np, torch, usreg
from usreg.simulation import Heart, Scanner, probe_movement
from usreg.simulation.chest import Chest

torch.set_num_threads(2)
pair = probe_movement(0, 48, 10, 5)
planes = Chest.procedural(Heart(20), spacing_mm=2.4).slice_pair(np.random.default_rng(1), Scanner())

def results():
    volumes, slices = usreg.register(pair.fixed, pair.moving), usreg.register_slice(planes.fixed, planes.moving)
    assert pair.error_mm(volumes.moving_to_fixed) < 1 and planes.error_mm(slices.moving_to_fixed) < 2
    return np.array([volumes.moving_to_fixed, slices.moving_to_fixed])

torch.set_default_dtype(torch.float64)
torch.set_float32_matmul_precision("medium")
with torch.autocast("cpu", torch.bfloat16):
    first = results()
    assert torch.ones(2, 2).float().mm(torch.ones(2, 2).float()).dtype == torch.bfloat16
assert (torch.get_default_dtype(), torch.get_float32_matmul_precision()) == (torch.float64, "medium")
torch.set_default_dtype(torch.float32)
torch.set_float32_matmul_precision("highest")
assert np.array_equal(first, results())

child = multiprocessing.get_context("fork").Process(target=results, daemon=True)
child.start()
child.join(120)
assert child.exitcode == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_float64_autocast_low_precision_and_a_fork():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
