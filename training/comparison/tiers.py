"""Pairs with a known answer, in tiers of difficulty."""

from collections.abc import Callable

import numpy as np

from usreg.errors import InputError
from usreg.simulation import Pair
from usreg.simulation.poses import direction, motion
from usreg.volume import Volume

from .looks import Specimen

Maker = Callable[[int], Pair]
"""Makes one pair at any size."""
# tier: (degrees, shift as a share of the volume's longest side)
TIERS = {
    "small": ((1, 10), (0.01, 0.06)),
    "large": ((10, 30), (0.06, 0.15)),
    "hard": ((30, 60), (0.06, 0.15)),  # with a catheter and its shadow in the moving volume
    "turned": ((60, 180), (0.01, 0.10)),
    "apart": ((10, 45), (0.25, 0.40)),  # the sectors overlap by 20 to 55%; in the tiers above, by half or more
    "settings": ((10, 30), (0.06, 0.15)),  # another depth, width, gain and voxel size in the moving volume
}
SKETCH = 28
"""A size that is enough to measure overlap."""
MOST_DRAWS = 500
SUCCESS = 0.02
"""A result is right if its error is under this share of the fixed volume's longest side."""


def limit_mm(fixed: Volume) -> float:
    return SUCCESS * float(max(fixed.spacing * fixed.voxels.shape[::-1]))


def draw_pair(tier: str, maker: Callable[[float, float], Maker], size: int, rng: np.random.Generator) -> Pair:
    """`maker` takes the degrees and the share. Motions are drawn until the sectors overlap as the tier asks."""
    low, high = (0.2, 0.55) if tier == "apart" else (0.3 if tier == "settings" else 0.5, 1)
    for _ in range(MOST_DRAWS):
        make = maker(*(rng.uniform(*limits) for limits in TIERS[tier]))
        if low <= overlap(make(SKETCH)) <= high:
            return make(size)
    raise InputError(f"its sector is too thin or too small for the motions of the tier {tier!r}")


def overlap(pair: Pair) -> float:
    """The share of the fixed sector that the moving one covers."""
    k, j, i = np.nonzero(pair.fixed.voxels)
    to_moving = np.linalg.inv(pair.moving_to_fixed @ pair.moving.voxel_to_world) @ pair.fixed.voxel_to_world
    index = np.round(to_moving @ np.stack([i, j, k, np.ones_like(i)])[:, :: 1 + len(i) // 20_000])[2::-1].astype(int)
    within = ((index.T >= 0) & (pair.moving.voxels.shape > index.T)).all(1)
    return np.count_nonzero(pair.moving.voxels[tuple(index[:, within])]) / max(len(within), 1)


def two_looks(recording: Specimen, tier: str, degrees: float, share: float, rng: np.random.Generator) -> Maker:
    half = motion(direction(rng) * degrees / 2, direction(rng) * share * recording.extent.max() / 2, recording.centre)
    back = np.linalg.inv(half)
    zoom, narrow = (rng.uniform(0.7, 1.4), rng.uniform(0.75, 0.95)) if tier == "settings" else (1, 1)
    return lambda size: Pair(
        recording.look(half, size, rng),
        recording.look(back, round(size * zoom), rng, tier == "hard", narrow),
        back @ back,
    )
