"""Pairs with a known answer, from the simulator and from real recordings, in tiers of difficulty."""

import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.looks import RECORDINGS, Specimen, frames_of
from usreg import Volume
from usreg.simulation import Heart, Pair, Scanner
from usreg.simulation.devices import WithCatheter
from usreg.simulation.poses import behind_left_atrium, direction, motion, probe_move
from usreg.simulation.tissue import Anatomy

SOURCES = ("simulated", *RECORDINGS)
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
SUCCESS = 0.02
"""A result is right if its error is under this share of the fixed volume's longest side."""


def limit_mm(fixed: Volume) -> float:
    return SUCCESS * float(max(fixed.spacing * fixed.voxels.shape[::-1]))


def generator(*keys: object) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(repr(keys).encode()))


def make_pair(source: str, tier: str, seed: int, size: int = 72) -> Pair:
    rng = generator(source, tier, seed)
    while True:
        degrees, share = (rng.uniform(*limits) for limits in TIERS[tier])
        if source == "simulated":
            make = _simulated(tier, degrees, share, rng)
        else:
            make = _real(any_recording(source, rng), tier, degrees, share, rng)
        low, high = (0.2, 0.55) if tier == "apart" else (0.3 if tier == "settings" else 0.5, 1)
        if low <= overlap(make(SKETCH)) <= high:
            return make(size)


def any_recording(source: str, rng: np.random.Generator) -> Specimen:
    frames = frames_of(str(rng.choice(RECORDINGS[source])))
    return frames[rng.integers(len(frames))]


def any_heart(rng: np.random.Generator) -> Heart:
    """Training draws its hearts from seeds of a million and more."""
    return Heart(int(rng.integers(10**6)))


def rays_for(size: int) -> tuple[int, int, int]:
    """A small volume needs fewer rays."""
    return Scanner.rays if size > 100 else (44, 46, 96) if size > 1.5 * SKETCH else (8, 8, 16)


def scan(scanner: Scanner, anatomy: Anatomy, pose: np.ndarray, size: int, rng: np.random.Generator) -> Volume:
    return replace(scanner, rays=rays_for(size)).scan(anatomy, pose, size, int(rng.integers(2**31)))


def overlap(pair: Pair) -> float:
    """The share of the fixed sector that the moving one covers."""
    k, j, i = np.nonzero(pair.fixed.voxels)
    to_moving = np.linalg.inv(pair.moving_to_fixed @ pair.moving.voxel_to_world) @ pair.fixed.voxel_to_world
    index = np.round(to_moving @ np.stack([i, j, k, np.ones_like(i)])[:, :: 1 + len(i) // 20_000])[2::-1].astype(int)
    within = ((index.T >= 0) & (pair.moving.voxels.shape > index.T)).all(1)
    return np.count_nonzero(pair.moving.voxels[tuple(index[:, within])]) / len(within)


def _real(
    recording: Specimen, tier: str, degrees: float, share: float, rng: np.random.Generator
) -> Callable[[int], Pair]:
    half = motion(direction(rng) * degrees / 2, direction(rng) * share * recording.extent.max() / 2, recording.centre)
    back = np.linalg.inv(half)
    zoom, narrow = (rng.uniform(0.7, 1.4), rng.uniform(0.75, 0.95)) if tier == "settings" else (1, 1)
    return lambda size: Pair(
        recording.look(half, size, rng),
        recording.look(back, round(size * zoom), rng, tier == "hard", narrow),
        back @ back,
    )


def _simulated(tier: str, degrees: float, share: float, rng: np.random.Generator) -> Callable[[int], Pair]:
    """The two scans fall about 2% of a beat apart, as the nearest frames of two loops do."""
    heart, phase, scanner = any_heart(rng), rng.uniform(-0.1, 0.4), Scanner.random(rng)
    side = scanner.depth_mm * max(1, 2 * np.sin(np.radians(max(scanner.width_deg, scanner.thickness_deg) / 2)))
    if tier == "apart":  # the probe cannot slide so far from the atrium, so it looks elsewhere
        half = motion(direction(rng) * (1, 1, 0.5) * degrees * 0.7, direction(rng) * (1, 1, 0.2) * share * side / 4)
    else:
        half = probe_move(rng, degrees / 2, share * side / 2)
    middle = behind_left_atrium(rng)
    before, after = middle @ np.linalg.inv(half), middle @ half
    later: Anatomy = heart.at(phase + rng.uniform(-0.02, 0.02))
    if tier == "hard":
        later = WithCatheter(later, rng.normal((-50, 0, -25), 8), rng.normal((5, 0, -5), 10))
    other, zoom = (Scanner.random(rng), rng.uniform(0.7, 1.4)) if tier == "settings" else (scanner, 1)

    def make(size: int) -> Pair:
        pair = Pair(
            scan(scanner, heart.at(phase), before, size, rng),
            scan(other, later, after, round(size * zoom), rng),
            half @ half,
        )
        return _reoriented(pair, rng) if tier == "turned" else pair

    return make


def _reoriented(pair: Pair, rng: np.random.Generator) -> Pair:
    """The moving volume as exported with its axes in another order, which its header does not tell."""
    order = np.roll(np.arange(3), rng.integers(3))
    axes = np.eye(4)[:, [*(2 - order)[::-1], 3]]
    moving = replace(pair.moving, voxels=pair.moving.voxels.transpose(order).copy())
    to_old = moving.voxel_to_world @ axes @ np.linalg.inv(moving.voxel_to_world)
    return Pair(pair.fixed, moving, pair.moving_to_fixed @ to_old)
