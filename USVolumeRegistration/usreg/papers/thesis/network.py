"""The regression network of Røise (2020): two patches in, the affine map between them out."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import conv3d, interpolate
from torch.utils.checkpoint import checkpoint

CHANNELS = (8, 16, 32, 64, 128)
GROWTH = 8
DENSE_LAYERS = 4
HEAD = (2048, 512, 256, 64)


def _convolution(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv3d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm3d(outputs), nn.ReLU(True))


def _on_all(layer: nn.Module, *features: Tensor) -> Tensor:
    return layer(torch.cat(features, 1))


class ResidualDenseBlock(nn.Module):
    """With `checkpointing`, the concatenations are made again for the backward pass, so memory is linear in depth."""

    def __init__(self, channels: int, checkpointing: bool) -> None:
        super().__init__()
        self.checkpointing = checkpointing
        self.layers = nn.ModuleList(_convolution(channels + n * GROWTH, GROWTH, 1) for n in range(DENSE_LAYERS))
        self.layers.append(nn.Conv3d(channels + DENSE_LAYERS * GROWTH, channels, 1, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        if not (self.checkpointing and self.training):
            return _on_all(self.layers[-1], *self._grown_by_source(x)) + x
        features = [x]
        for layer in self.layers:
            features.append(checkpoint(_on_all, layer, *features, use_reentrant=False, preserve_rng_state=False))
        return features[-1] + x

    def _grown_by_source(self, x: Tensor) -> list[Tensor]:
        """The input and each dense layer's output, with every one of them convolved once for all the layers after it.

        The sums are the same, but few inputs and many outputs suit a CPU's kernels about twice as well as the reverse.
        """
        layers = [cast(nn.Sequential, layer) for layer in self.layers[:-1]]
        kernels = [
            layer.get_parameter("0.weight").split([x.shape[1], *[GROWTH] * n], 1) for n, layer in enumerate(layers)
        ]
        features, sums = [x], list[Tensor]()
        for n, layer in enumerate(layers):
            parts = conv3d(features[n], torch.cat([kernel[n] for kernel in kernels[n:]]), padding=1).split(GROWTH, 1)
            own, *sums = map(torch.add, sums, parts) if n else parts
            features.append(layer[2](layer[1](own.contiguous(memory_format=torch.channels_last_3d))))
        return features


class EncoderStage(nn.Module):
    """Halve the resolution, reinforce with the input at that resolution, then a dense block."""

    def __init__(self, inputs: int, outputs: int, checkpointing: bool) -> None:
        super().__init__()
        self.down = _convolution(inputs, outputs, 2)
        self.dense = ResidualDenseBlock(outputs + 1, checkpointing)

    def forward(self, x: Tensor, image: Tensor) -> Tensor:
        x = self.down(x)
        x = torch.cat([x, interpolate(image, x.shape[2:], mode="trilinear").to(x.dtype)], 1)
        return self.dense(x.contiguous(memory_format=torch.channels_last_3d))


class AffineNetwork(nn.Module):
    """For patches of `side`³ voxels. Untrained, it answers with the identity."""

    def __init__(self, side: int = 128, checkpointing: bool = True) -> None:
        super().__init__()
        inputs = (1, *(channels + 1 for channels in CHANNELS))
        self.encoder = nn.ModuleList(EncoderStage(i, o, checkpointing) for i, o in zip(inputs, CHANNELS, strict=False))
        cells = -(-side // 2 ** len(CHANNELS))
        self.head = nn.Sequential()
        for before, after in pairwise((2 * inputs[-1] * cells**3, *HEAD)):
            self.head.extend(nn.Sequential(nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU(True)))
        self.affine = nn.Linear(HEAD[-1], 12)
        if self.affine.weight.is_meta:  # about to be loaded; drawing values there would cost seconds of torch's imports
            return
        for module in self.modules():
            if isinstance(module, nn.Conv3d | nn.Linear):
                nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
        with torch.no_grad():
            self.affine.weight.zero_()
            self.affine.bias.copy_(torch.eye(3, 4).flatten())

    def forward(self, fixed: Tensor, moving: Tensor) -> Tensor:
        """Two (B, 1, S, S, S) -> (B, 3, 4), which takes (x, y, z, 1) in the fixed patch to the moving one.

        A patch spans -1 to 1, as in torch's `affine_grid`.
        """
        x = images = torch.cat([fixed, moving])
        for level in self.encoder:
            # On the CPU, torch 2.13 fills the bfloat16 weight gradient of a convolution over 2³ voxels with rubbish.
            if x.is_cpu and x.shape[-1] <= 4:
                with torch.autocast("cpu", enabled=False):
                    x = level(x.float(), images)
            else:
                x = level(x, images)
        hidden = self.head(torch.cat(x.flatten(1).chunk(2), 1))
        with torch.autocast(hidden.device.type, enabled=False):  # near 1, bfloat16 moves in steps of 0.8%
            return self.affine(hidden.float()).view(-1, 3, 4)
