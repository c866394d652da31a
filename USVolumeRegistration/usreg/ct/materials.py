"""A CT sorted into materials, once for all the frames and blurs that it is compared at."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from torch import Tensor

from usreg.ct import echo_model, search
from usreg.ct.plans import Plan
from usreg.scan.regrid import SMOOTHING, Grid

MATERIALS_MM = 2.0
"""The least spacing at which a whole 3D CT is sorted. A finer stage sorts just its own samples, which are fewer."""

Lookup = Callable[[Tensor, Tensor], Tensor]
"""(B, 4, 4) poses and (4, n) points -> (B, 5, n): the channels of `echo_model.materials` there."""


class Materials:
    """`ct` is in Hounsfield units, `plan.ct_mm` apart. Each blur is made when first needed."""

    def __init__(self, ct: Grid, plan: Plan) -> None:
        self.one_slice = ct.values.shape[1] == 1
        self._ct, self._search_mm, self._spacing_mm = ct, plan.search_mm, plan.ct_mm if self.one_slice else MATERIALS_MM
        if self._spacing_mm != plan.ct_mm:
            ct = ct.smoothed(missing_blur(SMOOTHING * self._spacing_mm, plan.ct_mm), self._spacing_mm / plan.ct_mm)
        self._found = echo_model.materials(ct)
        self._lookups: dict[float, Lookup] = {}

    @cached_property
    def coarse(self) -> Grid:
        """What the search reads."""
        return self._blurred(search.SIGMA_MM, self._search_mm)

    def at_blur(self, sigma_mm: float) -> Lookup:
        if sigma_mm not in self._lookups:
            self._lookups[sigma_mm] = self._lookup(sigma_mm)
        return self._lookups[sigma_mm]

    def _lookup(self, sigma_mm: float) -> Lookup:
        if sigma_mm < 0.6 * self._spacing_mm:
            core = Grid(self._found.values[4:], self._found.to_world)
            return partial(echo_model.sharp_materials, self._ct.cast(), core.cast())
        return (self.coarse if sigma_mm == search.SIGMA_MM else self._blurred(sigma_mm, 1.2 * sigma_mm)).under

    def _blurred(self, sigma_mm: float, spacing_mm: float) -> Grid:
        step = max(spacing_mm / self._spacing_mm, 1)
        return self._found.smoothed(missing_blur(sigma_mm, self._spacing_mm), step).cast()


def missing_blur(sigma_mm: float, spacing_mm: float) -> float:
    """The blur that brings a grid of this spacing up to `sigma_mm`."""
    return float(np.sqrt(sigma_mm**2 - (SMOOTHING * spacing_mm) ** 2))
