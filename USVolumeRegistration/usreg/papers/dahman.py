"""The network of Dahman, Bessière and Dillenseger (2022), which regresses a 2D rigid motion from the two images.

The paper gives neither the input's size nor the widths of the last three convolutions: those here are this project's.
"""

from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from usreg import weights
from usreg.compute.backend import CPU, to_floats
from usreg.compute.grids import lattice
from usreg.scan.regrid import regrid
from usreg.volume import Volume

NAME = "slices"
PREPROCESSING = "160 mm below the apex, grey by its RMS, -300 to 500 HU"
FIELD_MM = 160.0
ABOVE_APEX_MM = 15.0
WIDTHS = (128, 64, 32)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet18() -> nn.Sequential:
    """ResNet18 up to its last feature map. The names are those of the published ImageNet weights."""
    network = nn.Sequential()
    network.add_module("conv1", nn.Conv2d(3, 64, 7, 2, 3, bias=False))
    network.add_module("bn1", nn.BatchNorm2d(64))
    network.add_module("relu", nn.ReLU())
    network.add_module("pool", nn.MaxPool2d(3, 2, 1))
    for number, (inputs, outputs) in enumerate(((64, 64), (64, 128), (128, 256), (256, 512)), 1):
        network.add_module(f"layer{number}", nn.Sequential(Block(inputs, outputs), Block(outputs, outputs)))
    return network


class SliceNetwork(nn.Module):
    """`side` is the input's, in pixels, and a multiple of 32."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side
        self.us, self.ct = resnet18(), resnet18()
        blocks = [
            nn.Sequential(nn.Conv2d(inputs, outputs, 5, padding=2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())
            for inputs, outputs in zip((1024, *WIDTHS), WIDTHS, strict=False)
        ]
        self.head = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(WIDTHS[-1] * (side // 32) ** 2, 3))

    def forward(self, images: Tensor) -> Tensor:
        """(B, 2, side, side) -> (B, 3): mm across the beam, mm along it, and degrees about the apex."""
        us, ct = images[:, :, None].expand(-1, -1, 3, -1, -1).unbind(1)
        return self.head(torch.cat([self.us(us), self.ct(ct)], 1))


def network_input(us: Volume, probe_to_us: np.ndarray, ct: Volume, probe_to_ct: np.ndarray, side: int) -> Tensor:
    """(2, side, side): both planes, as seen from the probe's frame before registration."""
    spacing = FIELD_MM / side
    points = lattice((side, 1, side), spacing, CPU).view(-1, 3) + torch.tensor([0, 0, FIELD_MM / 2 - ABOVE_APEX_MM])
    grey, units = (
        regrid(image, spacing).at(points, to_floats(pose[None])).view(side, side)
        for image, pose in ((us, probe_to_us), (ct, probe_to_ct))
    )
    return torch.stack([grey / (2 * grey.square().mean().sqrt() + 1e-9), (units.clamp(-300, 500) - 50) / 200])


def to_motion(parameters: np.ndarray) -> np.ndarray:
    """The network's three numbers as a 4x4 motion of the probe's frame."""
    x, z, angle = *parameters[:2].astype(float), np.radians(float(parameters[2]))
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, 0, sin, x], [0, 1, 0, 0], [-sin, 0, cos, z], [0, 0, 0, 1]])


def to_parameters(motion: np.ndarray) -> np.ndarray:
    return np.array([motion[0, 3], motion[2, 3], np.degrees(np.arctan2(motion[0, 2], motion[0, 0]))])


def serialise(network: SliceNetwork) -> bytes:
    tensors = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in network.state_dict().items()}
    return weights.serialise(tensors, NAME, {"side": network.side}, PREPROCESSING)


def read(path: Path, device: torch.device = CPU) -> SliceNetwork:
    tensors, header = weights.read(path, NAME, PREPROCESSING)
    return weights.restore(path, lambda: SliceNetwork(**header["architecture"]), tensors).to(device)


def load(path: str | PathLike[str], device: torch.device) -> SliceNetwork:
    return weights.load(path, read, device)
