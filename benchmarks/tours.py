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
VISIT_S = 33.0


def lifelike_scanner(seed: int, size: int, strength: float) -> Scanner:
    return Scanner(rays=rays_for(size), artefacts=Artefacts.random(np.random.default_rng(seed), strength))


def tour(seed: int, seconds: float, size: int, rate_hz: float, strength: float = 0.5) -> Procedure:
    """Atrial fibrillation, breathing and a catheter. Each visit to a view is half in 3D and half in 2D.

    It visits five views, and then the first again.
    """
    rng, scanner = np.random.default_rng([seed, 11]), lifelike_scanner(seed, size, strength)
    views = [*VIEWS_DEG, VIEWS_DEG[0]]
    zoom, deep = _zoomed_and_deep(scanner)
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


def visit(seed: int) -> Procedure:
    """One of a tour's far views, for `VISIT_S`: in 3D, at another depth or zoom, in three planes, and in biplane."""
    rng, view = np.random.default_rng([seed, 14]), VIEWS_DEG[1 + seed % 4]
    whole = tour(seed, 1, 96, 5, strength=rng.uniform(0.4, 0.7))
    angles = [(angle, angle + 90)[: 1 + (n == 3)] for n, angle in enumerate(rng.uniform(0, 180, 4).tolist())]
    planes = (Stage(22 + 3 * n, view, some) for n, some in enumerate(angles))
    other = _zoomed_and_deep(whole.scanner)[seed // 4 % 2]
    return replace(whole, stages=(Stage(0, view), Stage(18, view, (), other), *planes))


def _zoomed_and_deep(scanner: Scanner) -> tuple[Scanner, Scanner]:
    zoom = replace(scanner, depth_mm=90, width_deg=58, thickness_deg=55, near_mm=15, gain_db=3)
    return zoom, replace(scanner, depth_mm=140, gain_db=-3)
