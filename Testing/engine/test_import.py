import subprocess
import sys

CHECK = """
import importlib, os, pkgutil, warnings
import numpy as np, pydicom, SimpleITK, torch, tqdm

def state():
    random = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
    return dict(os.environ), torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled(), random

before = state()
import usreg
for module in pkgutil.walk_packages(usreg.__path__, "usreg."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
assert state() == before

with warnings.catch_warnings(record=True) as seen:
    usreg.compute.backend.to_tensor(np.frombuffer(b"read only", np.uint8))
    assert not seen
    torch.frombuffer(b"0", dtype=torch.uint8)
    assert seen, "torch gives this warning once, and it belongs to the caller"
"""


def test_importing_every_module_leaves_the_callers_process_as_it_was():
    subprocess.run([sys.executable, "-c", CHECK], check=True)
