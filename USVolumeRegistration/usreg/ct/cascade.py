"""From many poses at a coarse level to one at the finest."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg import rigid
from usreg.backend import to_floats
from usreg.ct import echo_model, search
from usreg.ct.fit import Level
from usreg.ct.probe import Probe
from usreg.ct.rays import Rays, coarser
from usreg.ct.reach import Reach
from usreg.ct.regrid import SMOOTHING, Grid

BATCH_SAMPLES = 150_000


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


SEARCH_SIGMA_MM = 3.0
VOLUME = Plan(
    2.0,
    3.0,
    (7, 7, 32),
    7.0,
    (
        Stage((9, 9, 26), 3.0, False, 64, 3, 7),
        Stage((12, 12, 32), 3.0, True, 16, 4, 4),
        Stage((22, 22, 56), 1.6, True, 4, 5, 5),
    ),
)
IMAGE = Plan(
    1.6,
    2.6,
    (1, 20, 32),
    4.5,
    (
        Stage((1, 18, 28), 3.0, False, 192, 4, 4),
        Stage((1, 28, 44), 2.0, True, 48, 4, 2.5),
        Stage((1, 44, 72), 1.3, True, 10, 6, 2.5),
    ),
)
SLICE = Plan(
    1.0, 3.0, (1, 20, 32), 3.5, (Stage((1, 24, 36), 2.5, True, 8, 3, 5), Stage((1, 48, 80), 1.2, True, 3, 4, 3))
)


class Scene:
    """One ultrasound image and one CT, ready to be compared in any pose."""

    def __init__(self, probe: Probe, dense: Rays, ct: Grid, plan: Plan) -> None:
        self.probe, self.dense, self.plan = probe, dense, plan
        self.tissue = to_floats(probe.tissue, dense.grey.device)
        self.materials = echo_model.materials(ct)
        self.coarse = self._blurred(SEARCH_SIGMA_MM, plan.search_mm)
        self.mixture = echo_model.typical_mixture(self.coarse)
        self.levels = [self._level(stage) for stage in plan.stages]

    def candidates(self, reach: Reach) -> Tensor:
        """Poses, best first."""
        rays = coarser(self.dense, self.probe, self.plan.search_shape, SEARCH_SIGMA_MM)
        table = search.scores(rays, self.mixture, reach.apexes, reach.rotations, reach.step, SEARCH_SIGMA_MM)
        if reach.barred is not None:
            table.masked_fill_(reach.barred, -2)
        return search.best_poses(table, reach.apexes, reach.rotations, self.plan.stages[0].poses)

    def narrow(self, poses: Tensor, first: int = 0, last: int | None = None) -> tuple[Tensor, Tensor]:
        """Take poses, best first, through the stages. Returns those of the last and their scores, best first."""
        for stage, level in list(zip(self.plan.stages, self.levels, strict=True))[first:last]:
            repeats = (self.distances(poses, poses) < stage.apart_mm).triu(1).any(0)
            batches = poses[~repeats][: stage.poses].split(max(BATCH_SAMPLES // len(level.points), 1))
            refined = [level.refine(batch, stage.steps) for batch in batches]
            scores, order = torch.cat([fit.score for _, fit in refined]).sort(descending=True, stable=True)
            poses = torch.cat([batch for batch, _ in refined])[order]
        return poses, scores

    def distances(self, first: Tensor, second: Tensor) -> Tensor:
        """(m, n): the RMS gap in mm, over the sector, between two sets of poses."""
        points = torch.nn.functional.pad(self.tissue, (0, 1), value=1.0)
        root = torch.linalg.cholesky(points.T @ points / len(points) + 1e-2 * rigid.identity(4, points.device))
        origin = first[0, :3]  # far from the world's origin, float32 would lose the gaps
        return torch.cdist(*(((poses[:, :3] - origin) @ root).flatten(1) for poses in (first, second)))

    def _blurred(self, sigma_mm: float, spacing_mm: float) -> Grid:
        more = np.sqrt(max(sigma_mm**2 - (SMOOTHING * self.plan.ct_mm) ** 2, 0))
        if sigma_mm <= self.plan.ct_mm * 1.25:
            return self.materials
        return self.materials.smoothed(more, spacing_mm / self.plan.ct_mm)

    def _level(self, stage: Stage) -> Level:
        ct = self.mixture
        if stage.fitted:
            ct = self.coarse if stage.sigma_mm >= 2.5 else self._blurred(stage.sigma_mm, stage.sigma_mm)
        rays = coarser(self.dense, self.probe, stage.shape, stage.sigma_mm)
        return Level(rays, ct, stage.sigma_mm, in_plane=self.materials.values.shape[1] == 1)
