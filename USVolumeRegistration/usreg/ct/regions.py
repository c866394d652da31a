"""Where the probe is sought: along an esophagus, near a rough placement, or all around the heart."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from torch import Tensor

from usreg.compute.backend import to_floats
from usreg.ct import corridor, reach
from usreg.ct.esophagus import CentreLine
from usreg.ct.heart import likely_hearts
from usreg.ct.reach import Reach
from usreg.ct.series import Series
from usreg.errors import InputError
from usreg.scan.probe import Probe
from usreg.volume import Volume

SLACK_MM = 8.0
"""How far beyond the searched region a trusted apex may come to rest."""


class SearchRegion(NamedTuple):
    anchors: np.ndarray
    radius_mm: float
    """The apex lies this near to one of the (n, 3) anchors."""
    seen_mm: float
    """And what the probe sees, this near."""
    reaches: Callable[[Series, Tensor], list[Reach]]
    """Given the echo model's weights, the poses to try."""

    @property
    def box(self) -> np.ndarray:
        return (self.anchors[:, None] + self.seen_mm * np.array(list(product((-1, 1), repeat=3)))).reshape(-1, 3)

    def astray_mm(self, apex: np.ndarray) -> float:
        return float(max(np.linalg.norm(self.anchors - apex, axis=1).min() - self.radius_mm - SLACK_MM, 0))


def along_esophagus(line: CentreLine, probe: Probe, cts: list[Volume]) -> SearchRegion:
    def reaches(series: Series, _: Tensor) -> list[Reach]:
        return [reach.along_esophagus(line, series.search_grid, probe.flat, np.radians(series.plan.search_deg))]

    _check_inside(line.points, reach.OFF_LINE_MM, cts, "the esophagus is")
    return SearchRegion(line.points, reach.OFF_LINE_MM, probe.far_mm + reach.OFF_LINE_MM, reaches)


def around_placement(placed: np.ndarray, probe: Probe, cts: list[Volume]) -> SearchRegion:
    def reaches(series: Series, _: Tensor) -> list[Reach]:
        pose, step = to_floats(placed, series.device), np.radians(series.plan.search_deg)
        return [reach.around_placement(pose, series.search_grid, probe.flat, step)]

    _check_inside(placed[None, :3, 3], reach.PLACEMENT_MM, cts, "the first placement puts the probe")
    return SearchRegion(placed[None, :3, 3], reach.PLACEMENT_MM, probe.far_mm + reach.PLACEMENT_MM, reaches)


def around_heart(cts: list[Volume]) -> SearchRegion:
    def reaches(series: Series, typical: Tensor) -> list[Reach]:
        if found := corridor.promising(series.overviews, hearts, typical):
            return found
        raise InputError(f"{cts[0].name}: it has no soft tissue where a probe could lie; use a CT of the heart")

    hearts = likely_hearts(cts[0])
    return SearchRegion(hearts, corridor.AROUND_MM[1], corridor.SEEN_MM, reaches)


def _check_inside(anchors: np.ndarray, radius: float, cts: list[Volume], what: str) -> None:
    for ct in cts:
        voxels = np.linalg.solve(ct.voxel_to_world, np.c_[anchors, np.ones(len(anchors))].T)[:3].T
        beyond = (voxels - voxels.clip(0, np.array(ct.voxels.shape[::-1]) - 1)) * ct.spacing
        if (np.linalg.norm(beyond, axis=1) < radius).mean() < 0.25:
            raise InputError(f"{ct.name}: {what} outside it; coordinates are RAS mm, and LPS has x and y negated")
