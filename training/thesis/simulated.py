"""Simulated patients: one heart and scanner each, and recordings between which the probe moves a little."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from usreg.simulation import Heart, Scanner
from usreg.simulation.poses import behind_left_atrium, probe_move
from usreg.volume import Volume

from .recordings import PHASES

RECORDINGS = 3
DEGREES = (2.0, 8.0)
SHIFT_MM = (1.0, 6.0)


@lru_cache(maxsize=64)
def simulated_frames(number: int, phase: str, size: int, device: torch.device) -> list[tuple[Volume, np.ndarray]]:
    """Each recording's frame, with its probe-to-heart matrix. Only the frame differs between phases."""
    rng = np.random.default_rng([number, 6])
    heart, pose = Heart(int(rng.integers(10**6, 10**9))).at(PHASES[phase]), behind_left_atrium(rng)
    depth, width, thickness = rng.uniform((125, 78, 72), (150, 90, 88))  # wide enough for a full-size patch
    scanner = replace(Scanner.random(rng), depth_mm=depth, width_deg=width, thickness_deg=thickness)
    frames = []
    for _ in range(RECORDINGS):
        frames.append((scanner.scan(heart, pose, size, int(rng.integers(2**31)), device), pose))
        pose = pose @ probe_move(rng, rng.uniform(*DEGREES), rng.uniform(*SHIFT_MM))
    return frames
