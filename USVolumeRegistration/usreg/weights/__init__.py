"""Weights files: safetensors, with a header that says which network they fit."""

import hashlib
import json
from collections.abc import Callable
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from usreg.errors import InputError

FORMAT_VERSION = 1
FOLDER = Path(__file__).parent
"""Of the shipped weights."""


def serialise(tensors: dict[str, Tensor], network: str, architecture: dict[str, Any], preprocessing: str) -> bytes:
    header = {
        "format": FORMAT_VERSION,
        "network": network,
        "architecture": architecture,
        "preprocessing": preprocessing,
    }
    return save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, {"usreg": json.dumps(header)})


def read(path: Path, network: str, *preprocessings: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and header of a file made for `network`, behind one of the `preprocessings`."""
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
    if header.get("preprocessing") not in preprocessings:
        raise InputError(f"{path}: the weights were trained on another preprocessing than this usreg applies")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path}: the weights are not all finite, so their training diverged")
    return tensors, header


def restore[Network: nn.Module](path: Path, build: Callable[[], Network], tensors: dict[str, Tensor]) -> Network:
    """Fill the network that `build` makes from a file's header. Nothing is allocated for a header that lies."""
    try:
        with torch.device("meta"):
            network = build()
        network.load_state_dict({n: t.float() if t.is_floating_point() else t for n, t in tensors.items()}, assign=True)
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: the weights do not fit the architecture in their header") from error
    return network


def load[Network: nn.Module](
    path: str | PathLike[str], reader: Callable[[Path, torch.device], Network], device: torch.device
) -> Network:
    """The network that `reader` puts on `device`, ready to run. It is kept until its file changes."""
    file = Path(path)
    return _ready(file.absolute(), file.stat().st_mtime_ns if file.is_file() else 0, reader, device)


def identify(path: str | PathLike[str]) -> str:
    """What a result records of a weights file that has been loaded."""
    file = Path(path)
    return f"{'shipped' if file.parent == FOLDER else 'custom'} {_digest(file.absolute(), file.stat().st_mtime_ns)}"


@lru_cache(maxsize=4)
def _digest(path: Path, _modified: int) -> str:
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}"


@lru_cache(maxsize=4)
def _ready[Network: nn.Module](
    path: Path, _modified: int, reader: Callable[[Path, torch.device], Network], device: torch.device
) -> Network:
    return reader(path, device).eval().requires_grad_(False)
