"""From many poses at a coarse level to a few at the finest."""

from functools import cache

import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import to_floats
from usreg.ct import search
from usreg.ct.fit import Level
from usreg.ct.materials import Materials
from usreg.ct.plans import Plan, Stage
from usreg.ct.rays import Rays, coarser
from usreg.ct.reach import Reach
from usreg.ct.steps import refine
from usreg.scan.probe import Probe

BATCH_SAMPLES = 100_000
"""Samples refined at a time: more would not stay in a processor's cache."""
CANDIDATES = 8
"""Poses that the search offers for each place in the first stage, since most lie beside a better one."""
OTHER_MM = 10.0
"""Half of a stage's places go to poses at least this far from every better one, so that the best has rivals."""


class Scene:
    """One ultrasound image and one CT, ready to be compared in any pose."""

    def __init__(self, probe: Probe, dense: Rays, materials: Materials, plan: Plan) -> None:
        self.probe, self.dense, self.materials, self.plan = probe, dense, materials, plan
        self.ruler = Ruler(to_floats(probe.tissue, dense.grey.device))
        self.rays = cache(lambda counts, sigma_mm: coarser(dense, probe, counts, sigma_mm))
        self._levels: dict[Stage, Level] = {}

    def level(self, stage: Stage) -> Level:
        """Made when first needed: most frames of a loop meet only the finest."""
        if stage not in self._levels:
            rays, lookup = self.rays(stage.rays, stage.sigma_mm), self.materials.at_blur(stage.sigma_mm)
            self._levels[stage] = Level(rays, lookup, stage.sigma_mm, stage.detail, self.materials.one_slice)
        return self._levels[stage]

    @property
    def finest(self) -> Level:
        return self.level(self.plan.stages[-1])

    def narrow(self, poses: Tensor, typical: Tensor, stages: slice = slice(None)) -> Tensor:
        """Take poses, best first, through the stages. Returns those of the last, best first."""
        for stage in self.plan.stages[stages]:
            level, refined, scores = self.level(stage), [], []
            entering = poses[distinct(self.ruler.between(poses, poses), stage)]
            for batch in entering.split(max(BATCH_SAMPLES // level.points.shape[1], 1)):
                better, fits = refine(level, typical, batch, stage.steps)
                refined.append(better)
                scores.append(fits[-1].score)
            poses = torch.cat(refined)[best_first(torch.cat(scores))]
        return poses


def candidates(scenes: list[Scene], reaches: list[Reach], typical: Tensor) -> list[Tensor]:
    """Poses for each of the scenes, which share one CT, best first. `typical` is the echo model's weights."""
    plan, coarse = scenes[0].plan, scenes[0].materials.coarse
    images = [scene.rays(plan.search_rays, search.SIGMA_MM) for scene in scenes]
    return search.best_poses(images, coarse, typical, reaches, CANDIDATES * plan.stages[0].poses)


class Ruler:
    """Measures the RMS gap in mm between poses, over (n, 3) points.

    The gap depends on the points only through their 4x4 second moments. So a pose times the root of those is twelve
    numbers whose plain distances are the gaps, and no point need be moved.
    """

    def __init__(self, points: Tensor) -> None:
        points = torch.nn.functional.pad(points, (0, 1), value=1.0)
        off_plane = 1e-2 * rigid.identity(4, points.device)  # the moments of a plane alone have no root
        self._root = torch.linalg.cholesky(points.T @ points / len(points) + off_plane)

    def places(self, poses: Tensor, origin: Tensor) -> Tensor:
        """(n, 4, 4) -> (n, 12), from a pose nearby: far from the world's origin, float32 would lose the gaps."""
        return ((poses[:, :3] - origin[:3]) @ self._root).flatten(1)

    def between(self, first: Tensor, second: Tensor) -> Tensor:
        """(m, 4, 4) and (n, 4, 4) -> (m, n)"""
        return torch.cdist(self.places(first, first[0]), self.places(second, first[0]))


def distinct(gaps: Tensor, stage: Stage) -> Tensor:
    """Which poses enter a stage, given the (n, n) gaps between them, best first.

    A pose is measured against every better one, entered or not, which needs no loop over the poses.
    """
    to_better = (gaps + torch.full_like(gaps, torch.inf).triu_()).amin(1)
    others = to_better > OTHER_MM
    others &= others.cumsum(0) <= stage.poses // 2 + 1
    near = (to_better > stage.apart_mm) & ~others
    return others | (near & (near.cumsum(0) <= stage.poses - others.sum()))


def best_first(scores: Tensor) -> Tensor:
    return search.nan_last(scores).argsort(descending=True, stable=True)
