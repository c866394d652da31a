"""The patch-wise CNN: a descriptor of the tissue around every second voxel, whichever way it is turned."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, relu

from usreg.compute.grids import blur
from usreg.scan.bilateral_grid import bilateral_filter
from usreg.scan.non_local import non_local_means
from usreg.scan.transfer import darken_cavity

DESCRIPTOR_SIZE = 32
WIDEST_SIGMA = 0.8
"""In voxels of the network's grid. A wider bilateral filter would erase the walls of a small, zoomed sector."""


def network_input(grey: Tensor, inside: Tensor, filter: str, sigma: float = WIDEST_SIGMA) -> Tensor:
    """(B, D, H, W) grey levels and mask -> (B, 3, D, H, W): local contrast, darkened grey level, mask."""
    if filter == "bilateral":
        grey = bilateral_filter(grey, inside, [sigma] * 3)
    elif filter == "nlm":
        grey = non_local_means(grey, inside, window=3, strength=12.0)
    mask = inside.float()
    grey = grey * mask
    weight, total, squares = blur(torch.stack([mask, grey, grey * grey]), 2.5)
    weight = weight.clamp(min=1e-3)
    mean = total / weight
    contrast = (grey - mean) * ((squares / weight - mean * mean).clamp(min=0) + 16).rsqrt()
    return torch.stack([contrast * mask, darken_cavity(grey) / 100, mask], -1).permute(0, 4, 1, 2, 3)


class Layer(nn.Module):
    """A convolution and, while training from scratch, its batch normalisation."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int, batch_norm: bool) -> None:
        super().__init__()
        self.conv = nn.Conv3d(inputs, outputs, size, stride, (size - 1) // 2, bias=not batch_norm)
        self.norm: nn.Module = nn.BatchNorm3d(outputs) if batch_norm else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(_convolve(self.conv, x))


def _convolve(conv: nn.Conv3d, x: Tensor) -> Tensor:
    """`conv(x)`. For one small volume on a CPU, torch would choose its own kernel, which is half as fast as oneDNN."""
    if len(x) == 1 and x.is_cpu and torch.backends.mkldnn.is_available():
        padding = tuple(map(int, conv.padding))
        return torch.mkldnn_convolution(x, conv.weight, conv.bias, padding, conv.stride, conv.dilation, conv.groups)
    return conv(x)


class Residual(nn.Module):
    def __init__(self, channels: int, batch_norm: bool) -> None:
        super().__init__()
        self.first, self.second = (Layer(channels, channels, 3, 1, batch_norm) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x).relu_()


class DescriptorNetwork(nn.Module):
    """Fully convolutional, at a half and a quarter of the input's size, whose sides are multiples of 4.

    It may carry a small network of its own kind, which stands in for it on the coarse grid of the quick attempt.
    """

    def __init__(
        self, near: int = 32, far: int = 64, blocks: int = 3, batch_norm: bool = False, quick: dict | None = None
    ) -> None:
        super().__init__()
        self._sizes = {"near": near, "far": far, "blocks": blocks}
        self.quick = None if quick is None else DescriptorNetwork(**quick)
        self.stem = Layer(3, near, 4, 2, batch_norm)
        self.near = Residual(near, batch_norm)
        self.down = Layer(near, far, 4, 2, batch_norm)
        self.far = nn.Sequential(*(Residual(far, batch_norm) for _ in range(blocks)))
        self.up = Layer(far, 8 * near, 1, 1, batch_norm)
        self.merge = Layer(near, 2 * near, 3, 1, batch_norm)
        self.head = Layer(2 * near, DESCRIPTOR_SIZE + 1, 1, 1, False)

    @property
    def architecture(self) -> dict:
        return self._sizes | ({"quick": self.quick.architecture} if self.quick else {})

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 3, D, H, W) -> unit descriptors (B, cells, 32), and the logit (B, cells) that each matches rightly."""
        near = self.near(self.stem(x).relu_())
        far = self.up(self.far(self.down(near).relu_()))
        children = far.permute(0, 2, 3, 4, 1).unflatten(-1, (2, 2, 2, -1)).permute(0, 1, 4, 2, 5, 3, 6, 7)
        context = children.reshape(len(x), *near.shape[2:], -1).permute(0, 4, 1, 2, 3)
        cells = self.head(self.merge(relu(near + context)).relu_()).permute(0, 2, 3, 4, 1).flatten(1, 3).float()
        return normalize(cells[..., :-1], dim=-1), cells[..., -1]
