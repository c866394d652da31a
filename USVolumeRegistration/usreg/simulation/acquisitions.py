"""Two scans of a body that is not rigid, and where each bit of its anatomy truly lies in both."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import to_array, to_floats
from usreg.simulation import Pair, sector_points
from usreg.simulation.scanner import Scanner
from usreg.simulation.tissue import Anatomy


@dataclass(frozen=True)
class Acquisition:
    scanner: Scanner
    body: Anatomy
    at_rest: Callable[[Tensor], Tensor]
    """(n, 3) points of `body` to a frame in which its tissue never moves."""
    probe_to_body: np.ndarray
    seed: int

    def tissue_at(self, points: Tensor) -> Tensor:
        """(n, 3) points of the volume to that frame."""
        true_places = self.scanner.artefacts.true_places(points, self.seed)
        return self.at_rest(rigid.apply(to_floats(self.probe_to_body), true_places))


@dataclass(frozen=True)
class DeformedPair(Pair):
    """`moving_to_fixed` is the probe's motion. The error is that of the anatomy, so deformation counts."""

    in_fixed: np.ndarray
    in_moving: np.ndarray
    """(4, n) each: the same bits of tissue, spread over the fixed sector."""

    @classmethod
    def of(cls, first: Acquisition, second: Acquisition, size: int) -> "DeformedPair":
        fixed, moving = (one.scanner.scan(one.body, one.probe_to_body, size, one.seed) for one in (first, second))
        moving_to_fixed = np.linalg.solve(first.probe_to_body, second.probe_to_body)
        in_fixed = sector_points(fixed)[:, ::5]
        wanted, points = (
            first.tissue_at(to_floats(in_fixed[:3].T)),
            to_floats(np.linalg.solve(moving_to_fixed, in_fixed)[:3].T),
        )
        for _ in range(8):  # the deformation is gentle, so each step leaves a fraction of the miss
            points = points + (wanted - second.tissue_at(points)) @ to_floats(second.probe_to_body[:3, :3])
        return cls(fixed, moving, moving_to_fixed, in_fixed, np.vstack([to_array(points).T, in_fixed[3]]))

    def error_mm(self, found: np.ndarray) -> float:
        return float(np.linalg.norm(found @ self.in_moving - self.in_fixed, axis=0).mean())
