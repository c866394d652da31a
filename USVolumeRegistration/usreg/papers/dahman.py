"""The network of Dahman, Bessière and Dillenseger (2022), which regresses a 2D rigid motion from the two images.

The paper does not give the input's size, the stage of ResNet18 whose features it takes, or the widths of the last three
convolutions: those here are this project's.
"""

from itertools import pairwise
from math import prod
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from usreg import weights
from usreg.compute.backend import CPU, to_array, to_floats
from usreg.compute.grids import lattice
from usreg.scan.regrid import Grid, regrid
from usreg.volume import Volume

NAME = "slices"
PREPROCESSING = "160 mm below the apex, grey by its RMS, -300 to 500 HU"
FIELD_MM = 160.0
ABOVE_APEX_MM = 15.0
CHANNELS = (64, 64, 128, 256, 512)
"""Of ResNet18's stem, and of each of its stages."""
STAGES = len(CHANNELS) - 1
HEADS = {
    1: ((64, 64, 32), (2, 1, 1)),
    2: ((64, 64, 32), (1, 1, 1)),
    3: ((128, 64, 32), (1, 1, 1)),
    4: ((128, 64, 32), (1, 1, 1)),
}
"""By the stages in use: the widths and the strides of the last three convolutions."""
MOST_PASSES = 32


class GreyStem(nn.Conv2d):
    """ImageNet's first convolution. A grey image is alike in all three colours, so their kernels are summed."""

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight.sum(1, keepdim=True).to(memory_format=torch.channels_last), None)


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


def resnet18(stages: int = STAGES) -> nn.Sequential:
    """ResNet18 up to the feature map of one of its stages. The names are those of the published ImageNet weights."""
    network = nn.Sequential()
    network.add_module("conv1", GreyStem(3, 64, 7, 2, 3, bias=False))
    network.add_module("bn1", nn.BatchNorm2d(64))
    network.add_module("relu", nn.ReLU())
    network.add_module("pool", nn.MaxPool2d(3, 2, 1))
    for number, (inputs, outputs) in enumerate(pairwise(CHANNELS[: stages + 1]), 1):
        network.add_module(f"layer{number}", nn.Sequential(Block(inputs, outputs), Block(outputs, outputs)))
    return network


class SliceNetwork(nn.Module):
    """`side` is the input's, in pixels, and a multiple of 32.

    With fewer `stages` of ResNet18 the two images meet while their features are still local, so the head can learn to
    match them. `passes` is how often `find_pose` applies the network.
    """

    def __init__(self, side: int, stages: int = STAGES, passes: int = 1) -> None:
        super().__init__()
        if not (1 <= stages <= STAGES and 1 <= passes <= MOST_PASSES):
            raise ValueError(f"expected 1 to {STAGES} stages and 1 to {MOST_PASSES} passes")
        self.side, self.stages, self.passes = side, stages, passes
        self.us, self.ct = resnet18(stages), resnet18(stages)
        widths, strides = HEADS[stages]
        blocks = [
            nn.Sequential(nn.Conv2d(inputs, outputs, 5, stride, 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())
            for (inputs, outputs), stride in zip(pairwise((2 * CHANNELS[stages], *widths)), strides, strict=True)
        ]
        cells = side // (2 ** (stages + 1) * prod(strides))
        self.head = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(widths[-1] * cells**2, 3))

    def features(self, images: Tensor) -> Tensor:
        return torch.cat([self.us(images[:, :1]), self.ct(images[:, 1:])], 1)

    def forward(self, images: Tensor) -> Tensor:
        """(B, 2, side, side) -> (B, 3): mm across the beam, mm along it, and degrees about the apex."""
        return self.head(self.features(images))


class Plane(NamedTuple):
    """An image at the network's pixel size, and where in it the probe is taken to be."""

    grid: Grid
    probe_to_world: np.ndarray

    @classmethod
    def of(cls, image: Volume, probe_to_world: np.ndarray, side: int) -> "Plane":
        return cls(regrid(image, FIELD_MM / side), probe_to_world)

    def at(self, points: Tensor) -> Tensor:
        """(H, W, 3) points of the probe's frame -> (H, W)."""
        return self.grid.at(points.view(-1, 3), to_floats(self.probe_to_world[None])).view(points.shape[:2])


def field(side: int, width_mm: float = FIELD_MM) -> Tensor:
    """(side, side, 3): the pixels of the network's input, or of a wider square around it, in the probe's frame."""
    return lattice((side, 1, side), width_mm / side, CPU)[:, 0] + torch.tensor([0, 0, FIELD_MM / 2 - ABOVE_APEX_MM])


def normalised(grey: Tensor, units: Tensor) -> Tensor:
    """Ultrasound and CT, both (..., side, side) -> the network's input, (..., 2, side, side)."""
    level = 2 * grey.square().mean((-2, -1), keepdim=True).sqrt() + 1e-9
    return torch.stack([grey / level, (units.clamp(-300, 500) - 50) / 200], -3)


@torch.no_grad()
def find_pose(network: SliceNetwork, us: Plane, ct: Plane, passes: int | None = None) -> np.ndarray:
    """The probe's frame in the CT, 4x4. Each pass cuts the CT afresh, where the last one left the probe."""
    points, device = field(network.side), next(network.parameters()).device
    grey = us.at(points)
    for _ in range(passes or network.passes):
        found = network(normalised(grey, ct.at(points))[None].to(device))
        ct = Plane(ct.grid, ct.probe_to_world @ to_motion(to_array(found.float())[0]))
    return ct.probe_to_world


def register(
    network: SliceNetwork, us: Volume, in_us: np.ndarray, ct: Volume, placed: np.ndarray, passes: int | None = None
) -> np.ndarray:
    """`find_pose` for two images, where `placed` is the probe's frame in the CT before registration."""
    return find_pose(network, Plane.of(us, in_us, network.side), Plane.of(ct, placed, network.side), passes)


def to_motion(parameters: np.ndarray) -> np.ndarray:
    """The network's three numbers as a 4x4 motion of the probe's frame."""
    x, z, angle = *parameters[:2].astype(float), np.radians(float(parameters[2]))
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, 0, sin, x], [0, 1, 0, 0], [-sin, 0, cos, z], [0, 0, 0, 1]])


def to_parameters(motion: np.ndarray) -> np.ndarray:
    return np.array([motion[0, 3], motion[2, 3], np.degrees(np.arctan2(motion[0, 2], motion[0, 0]))])


def serialise(network: SliceNetwork) -> bytes:
    tensors = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in network.state_dict().items()}
    architecture = {"side": network.side, "stages": network.stages, "passes": network.passes}
    return weights.serialise(tensors, NAME, architecture, PREPROCESSING)


def read(path: Path, device: torch.device = CPU) -> SliceNetwork:
    tensors, header = weights.read(path, NAME, PREPROCESSING)
    return weights.restore(path, lambda: SliceNetwork(**header["architecture"]), tensors).to(device)


def load(path: str | PathLike[str], device: torch.device) -> SliceNetwork:
    return weights.load(path, read, device)
