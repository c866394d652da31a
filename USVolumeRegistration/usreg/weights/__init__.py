"""Weights files: safetensors, with a header that says which network they fit."""

import json
from collections.abc import Callable
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from usreg.backend import fast_dtype
from usreg.errors import InputError
from usreg.network import DescriptorNetwork

Network = TypeVar("Network", bound=nn.Module)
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
    if not path.is_file():
        raise InputError(f"{path}: no such weights file")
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


def restore(path: Path, build: Callable[[], Network], tensors: dict[str, Tensor]) -> Network:
    """Fill the network that `build` makes from a file's header. Nothing is allocated for a header that lies."""
    try:
        with torch.device("meta"):
            network = build()
        network.load_state_dict({n: t.float() if t.is_floating_point() else t for n, t in tensors.items()}, assign=True)
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: the weights do not fit the architecture in their header") from error
    return network


def load(path: str | PathLike[str], reader: Callable[[Path], Network], device: torch.device) -> Network:
    """The network that `reader` reads, ready to run. It is kept until its file changes."""
    file = Path(path)
    return _ready(file.absolute(), file.stat().st_mtime_ns if file.is_file() else 0, reader, device)


@lru_cache(maxsize=4)
def _ready(path: Path, _modified: int, reader: Callable[[Path], Network], device: torch.device) -> Network:
    network = reader(path).eval().requires_grad_(False).to(device)
    if isinstance(network, DescriptorNetwork):
        network.to(fast_dtype(device), memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    return network


def read_descriptor(path: Path) -> DescriptorNetwork:
    tensors, header = read(path, "descriptor")
    if header.get("preprocessing") != PREPROCESSING:
        raise InputError(f"{path}: the weights were trained on another preprocessing than this usreg applies")

    def build() -> DescriptorNetwork:
        if header["architecture"].get("blocks", 0) > len(tensors):
            raise ValueError("more blocks than tensors")
        return DescriptorNetwork(**header["architecture"])

    return restore(path, build, tensors)


def load_descriptor(path: str | PathLike[str] | None, device: torch.device) -> DescriptorNetwork:
    return load(path or SHIPPED, read_descriptor, device)
