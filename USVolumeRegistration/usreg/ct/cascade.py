"""From many poses at a coarse level to one at the finest."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg import rigid
from usreg.backend import to_floats
from usreg.ct import echo_model, search
from usreg.ct.fit import Level, Model
from usreg.ct.probe import Probe
from usreg.ct.rays import Rays, coarser
from usreg.ct.reach import Reach
from usreg.ct.regrid import SMOOTHING, Grid

BATCH_SAMPLES = 100_000
OTHER_MM = 10.0
"""Half of a stage's places go to poses at least this far from every better one, so that the best has rivals."""


class Stage(NamedTuple):
    shape: tuple[int, int, int]
    sigma_mm: float
    fitted: bool
    """Whether the echo model's weights are fitted."""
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


VOLUME = Plan(
    2.0,
    3.0,
    (7, 7, 32),
    7.0,
    (
        Stage((9, 9, 26), 3.0, False, 48, 3, 7),
        Stage((12, 12, 32), 3.0, True, 12, 3, 4),
        Stage((20, 20, 52), 1.6, True, 4, 5, 5),
    ),
)
IMAGE = Plan(
    1.6,
    2.6,
    (1, 20, 32),
    4.5,
    (
        Stage((1, 18, 28), 3.0, False, 192, 3, 4),
        Stage((1, 28, 44), 1.9, True, 48, 4, 2.5),
        Stage((1, 44, 80), 1.1, True, 10, 7, 2.0),
    ),
)
SLICE = Plan(
    1.3, 3.0, (1, 16, 28), 3.5, (Stage((1, 20, 30), 3.0, False, 6, 3, 4), Stage((1, 36, 64), 1.2, True, 2, 5, 3))
)


class Scene:
    """One ultrasound image and one CT, ready to be compared in any pose."""

    def __init__(self, probe: Probe, dense: Rays, ct: Grid, plan: Plan) -> None:
        self.probe, self.plan = probe, plan
        self.tissue = to_floats(probe.tissue, dense.grey.device)
        points = torch.nn.functional.pad(self.tissue, (0, 1), value=1.0)
        self._root = torch.linalg.cholesky(points.T @ points / len(points) + 1e-2 * rigid.identity(4, points.device))

        materials = echo_model.materials(ct)

        def blurred(sigma_mm: float, spacing_mm: float) -> Grid:
            more = np.sqrt(sigma_mm**2 - (SMOOTHING * plan.ct_mm) ** 2)
            return materials.smoothed(more, max(spacing_mm / plan.ct_mm, 1))

        self.coarse = blurred(search.SIGMA_MM, plan.search_mm)
        self._search_rays = coarser(dense, probe, plan.search_shape, search.SIGMA_MM)
        self.levels = [
            Level(
                coarser(dense, probe, stage.shape, stage.sigma_mm),
                self.coarse if stage.sigma_mm == search.SIGMA_MM else blurred(stage.sigma_mm, 1.2 * stage.sigma_mm),
                stage.sigma_mm,
            )
            for stage in plan.stages
        ]

    def candidates(self, reach: Reach, typical: Tensor) -> Tensor:
        """Poses, best first. `typical` is the echo model's weights."""
        mixture = echo_model.typical_mixture(self.coarse, typical)
        table = search.scores(self._search_rays, mixture, typical, reach.apexes, reach.rotations, reach.step)
        if reach.barred is not None:
            table.masked_fill_(reach.barred, -2)
        return search.best_poses(table, reach.apexes, reach.rotations, self.plan.stages[0].poses)

    def narrow(self, poses: Tensor, typical: Tensor, stages: slice = slice(None)) -> Tensor:
        """Take poses, best first, through the stages. Returns those of the last, best first."""
        for stage, level in list(zip(self.plan.stages, self.levels, strict=True))[stages]:
            model = Model(level.ct if stage.fitted else echo_model.typical_mixture(level.ct, typical), typical)
            batches = self._distinct(poses, stage).split(max(BATCH_SAMPLES // len(level.points), 1))
            refined = [level.refine(model, batch, stage.steps) for batch in batches]
            order = torch.cat([fit.score for _, fit in refined]).argsort(descending=True, stable=True)
            poses = torch.cat([batch for batch, _ in refined])[order]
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
