"""Weights files: safetensors, with a header that says which network they fit."""

import json
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from usreg.backend import fast_dtype
from usreg.errors import InputError
from usreg.network import DescriptorNetwork

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent / "descriptor.safetensors"
PREPROCESSING = "contrast, darkened grey, mask"


def serialise(tensors: dict[str, Tensor], network: str, architecture: dict[str, Any], preprocessing: str) -> bytes:
    header = {
        "format": FORMAT_VERSION,
        "network": network,
        "architecture": architecture,
        "preprocessing": preprocessing,
    }
    return save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, {"usreg": json.dumps(header)})


def read(path: Path, network: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and header of a file made for `network`."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["usreg"])
            version, held = header["format"], header["network"]
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a usreg weights file (.safetensors, as written by training)") from error
    if version != FORMAT_VERSION:
        raise InputError(f"{path}: weights format {version}, but this usreg reads {FORMAT_VERSION}; upgrade usreg")
    if held != network:
        raise InputError(f"{path}: holds the {held} network, but the {network} network is needed")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path}: the weights are not all finite, so their training diverged")
    return tensors, header


def read_descriptor(path: Path) -> DescriptorNetwork:
    tensors, header = read(path, "descriptor")
    if header.get("preprocessing") != PREPROCESSING:
        raise InputError(f"{path}: the weights were trained on another preprocessing than this usreg applies")
    try:
        if header["architecture"].get("blocks", 0) > len(tensors):
            raise TypeError
        with torch.device("meta"):
            network = DescriptorNetwork(**header["architecture"])
        network.load_state_dict({name: tensor.float() for name, tensor in tensors.items()}, assign=True)
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise InputError(f"{path}: the weights do not fit the architecture in their header") from error
    return network


def load_descriptor(path: str | PathLike[str] | None, device: torch.device) -> DescriptorNetwork:
    """The network, ready to run. It is kept until its file changes."""
    file = Path(path or SHIPPED)
    if not file.is_file():
        raise InputError(f"{file}: no such weights file")
    return _ready(file.absolute(), file.stat().st_mtime_ns, device)


@lru_cache(maxsize=4)
def _ready(path: Path, _modified: int, device: torch.device) -> DescriptorNetwork:
    network = read_descriptor(path).eval().requires_grad_(False)
    return network.to(device, fast_dtype(device), memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
