"""A CT sorted into materials, once for all the frames and blurs that it is compared at."""

from collections.abc import Callable
from functools import partial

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
    """`ct` is in Hounsfield units, `plan.ct_mm` apart."""

    def __init__(self, ct: Grid, plan: Plan) -> None:
        self.one_slice = ct.values.shape[1] == 1
        spacing_mm = plan.ct_mm if self.one_slice else MATERIALS_MM
        base = ct
        if spacing_mm != plan.ct_mm:
            base = ct.smoothed(missing_blur(SMOOTHING * spacing_mm, plan.ct_mm), spacing_mm / plan.ct_mm)
        found = echo_model.materials(base)

        def blurred(sigma_mm: float, new_spacing_mm: float) -> Grid:
            return found.smoothed(missing_blur(sigma_mm, spacing_mm), max(new_spacing_mm / spacing_mm, 1)).cast()

        def lookup(sigma_mm: float) -> Lookup:
            if sigma_mm < 0.6 * spacing_mm:
                return partial(echo_model.sharp_materials, ct.cast(), Grid(found.values[4:], found.to_world).cast())
            return (self.coarse if sigma_mm == search.SIGMA_MM else blurred(sigma_mm, 1.2 * sigma_mm)).under

        self.coarse = blurred(search.SIGMA_MM, plan.search_mm)
        """What the search reads."""
        self.at_blur = {stage.sigma_mm: lookup(stage.sigma_mm) for stage in plan.stages}


def missing_blur(sigma_mm: float, spacing_mm: float) -> float:
    """The blur that brings a grid of this spacing up to `sigma_mm`."""
    return float(np.sqrt(sigma_mm**2 - (SMOOTHING * spacing_mm) ** 2))
