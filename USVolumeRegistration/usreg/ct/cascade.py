"""From many poses at a coarse level to one at the finest."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import to_floats
from usreg.ct import echo_model, search
from usreg.ct.fit import Level, Materials
from usreg.ct.probe import Probe
from usreg.ct.rays import Rays, coarser
from usreg.ct.reach import Reach
from usreg.scan.regrid import SMOOTHING, Grid

BATCH_SAMPLES = 100_000
OTHER_MM = 10.0
"""Half of a stage's places go to poses at least this far from every better one, so that the best has rivals."""
MATERIALS_MM = 2.0
"""The least spacing at which a whole 3D CT is sorted into materials. A finer stage sorts just its own samples."""


class Stage(NamedTuple):
    shape: tuple[int, int, int]
    sigma_mm: float
    poses: int
    steps: int
    apart_mm: float
    """Of poses closer together than this, only the best enters the stage."""


class Plan(NamedTuple):
    ct_mm: float
    search_mm: float
    """The spacing of the CT for the finest stage, and for the search."""
    search_shape: tuple[int, int, int]
    search_deg: float
    stages: tuple[Stage, ...]
    nudges: int
    nudge_steps: int
    """The best pose is nudged both ways in this many of its weakest directions, and refined again."""


VOLUME = Plan(
    2.0, 3.0, (7, 7, 32), 7.0,
    (Stage((9, 9, 26), 3.0, 40, 2, 7), Stage((12, 12, 32), 3.0, 10, 3, 4), Stage((20, 20, 52), 1.6, 4, 5, 5)),
    nudges=2, nudge_steps=1,
)  # fmt: skip
IMAGE = Plan(
    1.6, 2.6, (1, 20, 32), 4.5,
    (Stage((1, 18, 28), 3.0, 160, 2, 4), Stage((1, 28, 44), 1.9, 32, 3, 2.5), Stage((1, 44, 80), 1.1, 8, 4, 2.5)),
    nudges=2, nudge_steps=4,
)  # fmt: skip
SLICE = Plan(
    1.3, 3.0, (1, 18, 28), 3.5,
    (Stage((1, 18, 28), 3.0, 6, 2, 4), Stage((1, 36, 64), 1.2, 2, 4, 3)),
    nudges=1, nudge_steps=1,
)  # fmt: skip


class Scene:
    """One ultrasound image and one CT, ready to be compared in any pose."""

    def __init__(self, probe: Probe, dense: Rays, ct: Grid, plan: Plan) -> None:
        self.probe, self.plan = probe, plan
        self.tissue = to_floats(probe.tissue, dense.grey.device)
        points = torch.nn.functional.pad(self.tissue, (0, 1), value=1.0)
        self._root = torch.linalg.cholesky(points.T @ points / len(points) + 1e-2 * rigid.identity(4, points.device))

        in_plane = ct.values.shape[1] == 1
        base_mm = plan.ct_mm if in_plane else MATERIALS_MM
        base = (
            ct if base_mm == plan.ct_mm else ct.smoothed(_more(SMOOTHING * base_mm, plan.ct_mm), base_mm / plan.ct_mm)
        )
        found = echo_model.materials(base)

        def blurred(sigma_mm: float, spacing_mm: float) -> Grid:
            return found.smoothed(_more(sigma_mm, base_mm), max(spacing_mm / base_mm, 1)).cast()

        def materials(sigma_mm: float) -> Materials:
            if sigma_mm < 0.6 * base_mm:
                return partial(echo_model.sharp_materials, ct.cast(), Grid(found.values[4:], found.to_world).cast())
            return (self.coarse if sigma_mm == search.SIGMA_MM else blurred(sigma_mm, 1.2 * sigma_mm)).under

        self.coarse = blurred(search.SIGMA_MM, plan.search_mm)
        rays = cache(partial(coarser, dense, probe))
        self._search_rays = rays(plan.search_shape, search.SIGMA_MM)
        self.levels = [
            Level(rays(s.shape, s.sigma_mm), materials(s.sigma_mm), s.sigma_mm, in_plane) for s in plan.stages
        ]

    def candidates(self, reach: Reach, typical: Tensor) -> Tensor:
        """Poses, best first. `typical` is the echo model's weights."""
        return search.best_poses(self._search_rays, self.coarse, typical, reach, 8 * self.plan.stages[0].poses)

    def narrow(self, poses: Tensor, typical: Tensor, stages: slice = slice(None)) -> Tensor:
        """Take poses, best first, through the stages. Returns those of the last, best first."""
        for stage, level in list(zip(self.plan.stages, self.levels, strict=True))[stages]:
            refined, scores = [], []
            for batch in self._distinct(poses, stage).split(max(BATCH_SAMPLES // level.points.shape[1], 1)):
                better, fits = level.refine(typical, batch, stage.steps)
                refined.append(better)
                scores.append(fits[-1].score)
            poses = torch.cat(refined)[torch.cat(scores).argsort(descending=True, stable=True)]
        return poses

    def distances(self, first: Tensor, second: Tensor) -> Tensor:
        """(m, n): the RMS gap in mm, over the sector, between two sets of poses."""
        origin = first[0, :3]  # far from the world's origin, float32 would lose the gaps
        return torch.cdist(*(((poses[:, :3] - origin) @ self._root).flatten(1) for poses in (first, second)))

    def _distinct(self, poses: Tensor, stage: Stage) -> Tensor:
        gaps = self.distances(poses, poses)
        to_better = gaps.add_(torch.full_like(gaps, torch.inf).triu_()).amin(1)
        others = to_better > OTHER_MM
        others &= others.cumsum(0) <= stage.poses // 2 + 1
        near = (to_better > stage.apart_mm) & ~others
        return poses[others | (near & (near.cumsum(0) <= stage.poses - others.sum()))]


def _more(sigma_mm: float, spacing_mm: float) -> float:
    """The blur that brings a grid of this spacing up to `sigma_mm`."""
    return float(np.sqrt(sigma_mm**2 - (SMOOTHING * spacing_mm) ** 2))
