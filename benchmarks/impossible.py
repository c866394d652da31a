"""Pairs with no right answer. None of them may be trusted."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from benchmarks.looks import RECORDINGS, frames_of
from benchmarks.pairs import any_heart, generator, make_pair, scan
from usreg import Volume
from usreg.compute.backend import to_floats
from usreg.simulation import Scanner
from usreg.simulation.poses import behind_left_atrium, direction, probe_move
from usreg.simulation.tissue import Tissue

KINDS = ("two patients", "mirror image", "speckle alone", "symmetric object", "no overlap")


@dataclass(frozen=True)
class Lathed:
    """A cavity and its wall, turned about an axis: a ball, a tube or a vase. With no radius, plain tissue."""

    centre: np.ndarray
    axis: np.ndarray
    radius: float = 0.0
    length: float = np.inf
    ripple: float = 0.0

    def tissue(self, points: Tensor) -> Tissue:
        offsets = points - to_floats(self.centre)
        along = offsets @ to_floats(self.axis)
        squared = offsets.square().sum(-1) - along**2 + (along * self.radius / self.length) ** 2
        outside = squared.clamp(min=0).sqrt() - self.radius * (1 + self.ripple * torch.sin(along / 7))
        cavity, wall = (
            (torch.sigmoid(-2 * outside), torch.exp(-((outside / 2.5) ** 2))) if self.radius else (0 * along,) * 2
        )
        return Tissue(1 - 0.9 * cavity + 2 * wall, 1.7 + 0.1 * wall, 0.16 - 0.1 * cavity)


def make_impossible(kind: str, source: str, seed: int, size: int = 72) -> tuple[Volume, Volume]:
    """Speckle and symmetric objects are always simulated."""
    rng = generator(kind, source, seed)
    scanner = Scanner.random(rng)
    move = probe_move(rng, rng.uniform(0, 30), rng.uniform(0, 10))
    if kind in ("speckle alone", "symmetric object"):
        body = Lathed(rng.normal((0, 0, 0.55 * scanner.depth_mm), 6), direction(rng))
        if kind == "symmetric object":
            radius = rng.uniform(14, 30)
            length = radius * rng.choice((1, 1.6, np.inf))
            body = replace(body, radius=radius, length=length, ripple=rng.choice((0, 0.2)))
        return scan(scanner, body, np.eye(4), size, rng), scan(scanner, body, move, size, rng)
    if kind == "two patients" and source == "simulated":
        view = behind_left_atrium(rng)
        return scan(scanner, any_heart(rng), view, size, rng), scan(scanner, any_heart(rng), view @ move, size, rng)
    if kind == "two patients":
        one, other = (
            frames_of(str(name))[0].look(np.eye(4), size, rng) for name in rng.permutation(RECORDINGS[source])[:2]
        )
        return one, replace(other, voxel_to_world=one.voxel_to_world)

    pair = make_pair(source, "small", int(rng.integers(2**31)), size)
    axis = int(rng.integers(3))
    if kind == "mirror image":
        return pair.fixed, replace(pair.moving, voxels=np.flip(pair.moving.voxels, axis).copy())

    # Opposite sides of one plane through the tissue.
    middle = pair.fixed.voxel_to_world @ [*np.argwhere(pair.fixed.voxels).mean(0)[::-1], 1]

    def half(volume: Volume, to_fixed: np.ndarray, side: int) -> Volume:
        *slopes, offset = (to_fixed @ volume.voxel_to_world)[axis]
        height = np.tensordot(slopes[::-1], np.indices(volume.voxels.shape), 1) + offset - middle[axis]
        return replace(volume, voxels=volume.voxels * (side * height > 0))

    return half(pair.fixed, np.eye(4), 1), half(pair.moving, pair.moving_to_fixed, -1)
