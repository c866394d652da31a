import json

import pytest
import torch
from safetensors.torch import save_file

from usreg import InputError, weights
from usreg.align.weights import PREPROCESSING, SHIPPED, load_descriptor
from usreg.compute.backend import CPU


def saved(path, tensors=None, **changes):
    shipped, header = weights.read(SHIPPED, "descriptor", PREPROCESSING)
    save_file({**shipped, **(tensors or {})}, path, {"usreg": json.dumps({**header, **changes})})
    return path


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 99}, "upgrade usreg"),
        ({"network": "thesis"}, "holds the thesis network"),
        ({"preprocessing": "raw"}, "another preprocessing"),
        ({"architecture": {"near": 16}}, "do not fit"),
        ({"architecture": {"blocks": 10**9}}, "do not fit"),
        ({"architecture": {"quick": {"blocks": 10**9}}}, "do not fit"),
        ({"architecture": {"quick": {"quick": {"blocks": 10**9}}}}, "do not fit"),
        ({"tensors": {"head.conv.bias": torch.full((33,), torch.nan)}}, "diverged"),
    ],
)
def test_a_mismatch_is_named(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        load_descriptor(saved(tmp_path / "w.safetensors", **changes), CPU)


def test_a_pickle_is_refused_unread(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    torch.save(Trap(), tmp_path / "w.pt")
    with pytest.raises(InputError, match="not a usreg weights file"):
        load_descriptor(tmp_path / "w.pt", CPU)
    assert not (tmp_path / "ran").exists()


def test_a_rewritten_file_is_read_again(tmp_path):
    path = saved(tmp_path / "w.safetensors")
    load_descriptor(path, CPU)
    saved(path, {"head.conv.bias": torch.full((33,), 7.0)})
    assert load_descriptor(path, CPU).head.conv.bias[0] == 7
