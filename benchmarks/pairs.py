"""Pairs with a known answer, from the simulator and from real recordings, in tiers of difficulty."""

import zlib
from dataclasses import replace

import numpy as np

from benchmarks.looks import RECORDINGS, frames_of
from training.comparison.looks import Specimen
from training.comparison.tiers import SKETCH, Maker, draw_pair, two_looks
from training.comparison.tiers import TIERS as TIERS
from training.comparison.tiers import limit_mm as limit_mm
from usreg import Volume
from usreg.simulation import Heart, Pair, Scanner
from usreg.simulation.devices import WithCatheter
from usreg.simulation.poses import behind_left_atrium, direction, motion, probe_move
from usreg.simulation.tissue import Anatomy

SOURCES = ("simulated", *RECORDINGS)


def generator(*keys: object) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(repr(keys).encode()))


def make_pair(source: str, tier: str, seed: int, size: int = 72) -> Pair:
    rng = generator(source, tier, seed)

    def maker(degrees: float, share: float) -> Maker:
        if source == "simulated":
            return _simulated(tier, degrees, share, rng)
        return two_looks(any_recording(source, rng), tier, degrees, share, rng)

    return draw_pair(tier, maker, size, rng)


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


def _simulated(tier: str, degrees: float, share: float, rng: np.random.Generator) -> Maker:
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
    moving = replace(pair.moving, voxels=pair.moving.voxels.transpose(order.tolist()).copy())
    to_old = moving.voxel_to_world @ axes @ np.linalg.inv(moving.voxel_to_world)
    return Pair(pair.fixed, moving, pair.moving_to_fixed @ to_old)
