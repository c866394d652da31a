"""The weights files of the default network."""

from os import PathLike
from pathlib import Path

import torch

from usreg import weights
from usreg.align.network import DescriptorNetwork
from usreg.compute.backend import fast_dtype

NAME = "descriptor"
SHIPPED = weights.FOLDER / "descriptor.safetensors"
PREPROCESSING = "contrast, darkened grey, mask"


def serialise(network: DescriptorNetwork) -> bytes:
    tensors = {name: tensor.half() for name, tensor in network.state_dict().items()}
    return weights.serialise(tensors, NAME, network.architecture, PREPROCESSING)


def read_descriptor(path: Path) -> DescriptorNetwork:
    tensors, header = weights.read(path, NAME, PREPROCESSING)

    def build() -> DescriptorNetwork:
        part = sizes = header["architecture"]
        while part:
            if part.get("blocks", 0) > len(tensors):
                raise ValueError("more blocks than tensors")
            part = part.get("quick")
        return DescriptorNetwork(**sizes)

    return weights.restore(path, build, tensors)


def load_descriptor(path: str | PathLike[str] | None, device: torch.device) -> DescriptorNetwork:
    return weights.load(path or SHIPPED, _read_for_speed, device)


def _read_for_speed(path: Path, device: torch.device) -> DescriptorNetwork:
    return read_descriptor(path).to(device, fast_dtype(device), memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
