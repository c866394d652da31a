"""Running the pipeline on two scans, and bringing its answer back to the host and to millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from usreg import pipeline, working_grid
from usreg.backend import to_floats
from usreg.filters.bilateral_grid import SIGMA_DOMAIN_MM
from usreg.network import WIDEST_SIGMA, DescriptorNetwork
from usreg.result import Registration
from usreg.signs import pack, unpack
from usreg.verdict import CLEAR_ODDS, ODDS, Verdict, is_clear, judge, weigh
from usreg.working_grid import Scan

MIRROR = np.diag([-1.0, 1, 1, 1])


@dataclass(frozen=True)
class Estimate:
    moving_to_fixed: np.ndarray
    signs: dict[str, float]
    verdict: Verdict
    spacing_mm: float = 0.0
    """Of the working grid, in whose voxels the signs are."""

    @classmethod
    def judged(cls, matrix: np.ndarray, signs: dict[str, float], fixed: Scan, spacing_mm: float) -> "Estimate":
        return cls(matrix, signs, judge(signs, spacing_mm, fixed.limit_mm), spacing_mm)

    @property
    def is_sure(self) -> bool:
        """The right anatomy beyond doubt, however loosely it fits."""
        return weigh(self.signs, ODDS) > CLEAR_ODDS

    @property
    def is_near(self) -> bool:
        """A search would find nothing better."""
        return self.verdict.trusted or self.is_sure

    def report(self, moving: Scan, seconds: float, device: str) -> Registration:
        return Registration.of(self.moving_to_fixed, self.verdict, self.signs, moving.centre, seconds, device)


@dataclass(frozen=True)
class Estimator:
    """Without a network, the search goes no further than refinement can reach from the guess."""

    network: DescriptorNetwork | None
    filter: str
    device: torch.device

    def estimate(self, fixed: Scan, moving: Scan, guess: np.ndarray) -> Estimate:
        """Most pairs are settled by the quick attempt. Only a doubt pays for the thorough one."""
        fixed, moving = fixed.on(self.device), moving.on(self.device)
        return self.confirm(self.attempt([fixed, moving], [guess], pipeline.QUICK), fixed, moving, guess)

    def confirm(self, quick: Estimate, fixed: Scan, moving: Scan, guess: np.ndarray) -> Estimate:
        """The `quick` estimate itself if it is clear, and otherwise a thorough one."""
        if is_clear(quick.signs, quick.verdict, fixed.limit_mm):
            return quick
        found = self.attempt([fixed, moving], [guess, quick.moving_to_fixed], pipeline.THOROUGH)
        return self.unless_mirrored(found, fixed, moving)

    def unless_mirrored(self, found: Estimate, fixed: Scan, moving: Scan) -> Estimate:
        """A trusted pose with modest odds must also beat the best pose of the mirror image."""
        if not found.verdict.trusted or found.is_sure or "mirror_odds" in found.signs:
            return found
        mirrored = replace(moving, volume=moving.volume.moved(MIRROR), mask=moving.mask and moving.mask.moved(MIRROR))
        rival = self.attempt([fixed, mirrored], [np.eye(4)], pipeline.THOROUGH)
        signs = found.signs | {"mirror_odds": weigh(rival.signs, ODDS)}
        return Estimate.judged(found.moving_to_fixed, signs, fixed, found.spacing_mm)

    def assess(self, fixed: Scan, moving: Scan, pose: np.ndarray, guess: np.ndarray) -> Estimate:
        """Judge another method's `pose`, by its distance from a trusted one. It is not moved."""
        nearby = self.attempt([fixed, moving], [guess, pose], pipeline.THOROUGH)
        gap = moving.gap_mm(pose, nearby.moving_to_fixed)
        verdict = nearby.verdict._replace(expected_error_mm=nearby.verdict.expected_error_mm + gap)
        if verdict.trusted and verdict.expected_error_mm > moving.limit_mm:
            verdict = verdict._replace(
                trusted=False, reason=f"A pose {gap:.1f} mm away fits better. Use the default method."
            )
        return Estimate(pose, nearby.signs | {"similarity": nearby.signs["similarity_given"]}, verdict)

    def attempt(self, scans: Sequence[Scan], guesses: Sequence[np.ndarray], effort: pipeline.Effort) -> Estimate:
        layout = working_grid.plan([s.volume for s in scans], [s.sector for s in scans], effort.sector_voxels)
        fixed_to_world, moving_to_world = (scan.to_world(layout) for scan in scans)
        grids = torch.stack([scan.grid(layout, self.device) for scan in scans])
        starts = to_floats(np.linalg.inv(np.array(guesses) @ moving_to_world) @ fixed_to_world, self.device)
        sigma = max(round(min(SIGMA_DOMAIN_MM / (2 * layout.spacing_mm), WIDEST_SIGMA), 1), 0.1)
        describer = None if self.network is None else pipeline.Describer(self.network, self.filter, sigma)
        reading = unpack(pack(*pipeline.search(grids, starts, describer, effort)))
        matrix = fixed_to_world @ np.linalg.inv(moving_to_world @ reading.pose)
        return Estimate.judged(matrix, reading.signs, scans[0], layout.spacing_mm)
