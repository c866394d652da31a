"""Simulated procedures that visit several views, in 3D, zoom, 2D and biplane."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from benchmarks.pairs import rays_for
from usreg.simulation import Scanner
from usreg.simulation.artefacts import Artefacts
from usreg.simulation.procedure import Procedure, Stage

VIEWS_DEG = ((0, 0, 0), (0, 50, 0), (32, 12, 25), (0, -50, 0), (-32, -12, -25))
"""The second and the fourth are 100° apart."""


def lifelike_scanner(seed: int, size: int, strength: float) -> Scanner:
    return Scanner(rays=rays_for(size), artefacts=Artefacts.random(np.random.default_rng(seed), strength))


def tour(seed: int, seconds: float, size: int, rate_hz: float, strength: float = 0.5) -> Procedure:
    """Atrial fibrillation, breathing and a catheter. Each visit to a view is half in 3D and half in 2D.

    It visits five views, and then the first again.
    """
    rng, scanner = np.random.default_rng([seed, 11]), lifelike_scanner(seed, size, strength)
    views = [*VIEWS_DEG, VIEWS_DEG[0]]
    zoom = replace(scanner, depth_mm=90, width_deg=58, thickness_deg=55, near_mm=15, gain_db=3)
    deep = replace(scanner, depth_mm=140, gain_db=-3)
    visit, stages = seconds / len(views), []
    for number, (view, other) in enumerate(zip(views, cycle((zoom, deep, zoom)))):
        start, (one, two, three) = number * visit, rng.uniform(0, 180, 3).tolist()
        stages += [
            Stage(start, view),
            Stage(start + 0.35 * visit, view, (), other),
            Stage(start + 0.5 * visit, view, (one,)),
            Stage(start + 0.67 * visit, view, (two,), deep if other is deep else None),
            Stage(start + 0.84 * visit, view, (three, three + 90)),
        ]
    return Procedure(seed, size, rate_hz, irregularity=0.2, bend_mm=0.4, scanner=scanner, stages=tuple(stages))
