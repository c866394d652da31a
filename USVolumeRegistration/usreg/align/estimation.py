"""Running the pipeline on two scans, and bringing its answer back to the host and to millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import torch

from usreg.align import pipeline
from usreg.align.network import DescriptorNetwork
from usreg.align.preparation import Preparer
from usreg.align.signs import pack, unpack
from usreg.compute.backend import to_floats
from usreg.scan import working_grid
from usreg.scan.working_grid import Scan
from usreg.trust.evidence import Evidence, Finding
from usreg.trust.gate import Verdict, judge
from usreg.trust.rules import CLEAR_ODDS, LEAST_FIRMNESS
from usreg.trust.volumes import NESTED, Mirror, OtherMethod, Rivals, VolumeFit, Votes

MIRROR = np.diag([-1.0, 1, 1, 1])
PLAUSIBLE_ODDS = 3.0
"""From here on, a finer grid often makes the odds clear."""


@dataclass(frozen=True)
class Estimate:
    moving_to_fixed: np.ndarray
    evidence: Evidence

    @property
    def fit(self) -> VolumeFit:
        return cast(VolumeFit, self.evidence.fit)

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self.evidence)

    @property
    def is_sure(self) -> bool:
        """The right anatomy beyond doubt, however loosely it fits."""
        return self.fit.odds > CLEAR_ODDS

    @property
    def is_near(self) -> bool:
        """A search would find nothing better."""
        return self.verdict.trusted or self.is_sure

    @property
    def is_clear(self) -> bool:
        """So far inside every limit that a more thorough look would change nothing."""
        return (
            self.verdict.trusted
            and self.verdict.expected_error_mm < 0.7 * self.evidence.limit_mm
            and self.is_sure
            and self.fit.firmness > 1.6 * LEAST_FIRMNESS
            and self.is_unrivalled
            and self.fit.last_step < 0.25
        )

    @property
    def is_unrivalled(self) -> bool:
        return all(found.lead > 0.3 for found in self.evidence.further if isinstance(found, Rivals))

    @property
    def needs_no_search(self) -> bool:
        """It is the right anatomy, and it passes or fails for a reason that no other pose would mend."""
        return self.is_sure and self.verdict.reason_code in ("trusted", "loose-fit", "deformed")

    @property
    def mirror(self) -> list[Mirror]:
        """The check against the mirror image, if one was made. It holds for later volumes of the same geometry."""
        return [found for found in self.evidence.further if isinstance(found, Mirror)]

    def adding(self, *findings: Finding) -> "Estimate":
        return Estimate(self.moving_to_fixed, self.evidence.adding(*findings))

    def at(self, **frames: float) -> "Estimate":
        return Estimate(self.moving_to_fixed, self.evidence.at(**frames))

    def with_fit(self, **measures: float) -> "Estimate":
        return Estimate(self.moving_to_fixed, replace(self.evidence, fit=replace(self.fit, **measures)))


@dataclass(frozen=True)
class Estimator:
    """Without a network, the search goes no further than refinement can reach from the guess."""

    network: DescriptorNetwork | None
    filter: str
    device: torch.device

    def estimate(self, fixed: Scan, moving: Scan, guess: np.ndarray) -> Estimate:
        """Most pairs are settled by the quick attempt. Only a doubt pays for more."""
        fixed, moving = fixed.on(self.device), moving.on(self.device)
        return self.confirm(self.attempt([fixed, moving], [guess], pipeline.QUICK), fixed, moving, guess)

    def confirm(self, quick: Estimate, fixed: Scan, moving: Scan, guess: np.ndarray) -> Estimate:
        """The `quick` estimate itself if it is clear, and otherwise a closer look."""
        if quick.is_clear:
            return quick
        found = self.unless_mirrored(self.look_again(quick, fixed, moving, guess), fixed, moving)
        return quick if quick.fit.may_be_clutter and not found.verdict.trusted else found

    def look_again(self, quick: Estimate, fixed: Scan, moving: Scan, guess: np.ndarray) -> Estimate:
        """Polish a plausible pose on a finer grid, and search again only if that leaves it in doubt.

        Unless the probe seems to be at rest, what the volumes share in place is taken out as clutter.
        """
        scans, declutter = [fixed, moving], quick.fit.overlap <= NESTED or quick.fit.may_be_clutter
        if quick.fit.odds > PLAUSIBLE_ODDS and quick.is_unrivalled and not quick.fit.may_be_clutter:
            near = replace(self, network=None).attempt(scans, [quick.moving_to_fixed], pipeline.POLISH, declutter)
            near = Estimate(near.moving_to_fixed, replace(quick.evidence, fit=near.fit))
            if near.needs_no_search:
                return near.with_fit(similarity_before=quick.fit.similarity_before)
        return self.attempt(scans, [guess, quick.moving_to_fixed], pipeline.THOROUGH, declutter)

    def unless_mirrored(self, found: Estimate, fixed: Scan, moving: Scan) -> Estimate:
        """A pose with modest odds, and no other fault, must also beat the best pose of the mirror image."""
        if found.verdict.reason_code != "mirror-unchecked":
            return found
        mirrored = replace(moving, volume=moving.volume.moved(MIRROR), mask=moving.mask and moving.mask.moved(MIRROR))
        rival = self.attempt([fixed, mirrored], [np.eye(4)], pipeline.THOROUGH)
        return found.adding(Mirror(found.fit.odds - rival.fit.odds))

    def assess(self, fixed: Scan, moving: Scan, pose: np.ndarray, guess: np.ndarray) -> Estimate:
        """Judge another method's `pose`, by its distance from the default method's. It is not moved."""
        nearby = self.unless_mirrored(self.attempt([fixed, moving], [guess, pose], pipeline.THOROUGH), fixed, moving)
        at_pose = self.attempt([fixed, moving], [pose], pipeline.QUICK).fit.similarity_before
        nearby = nearby.adding(OtherMethod(moving.gap_mm(pose, nearby.moving_to_fixed)))
        return Estimate(pose, nearby.with_fit(similarity=at_pose).evidence)

    def attempt(
        self, scans: Sequence[Scan], guesses: Sequence[np.ndarray], effort: pipeline.Effort, declutter: bool = False
    ) -> Estimate:
        """`declutter` takes out what stays with the probe. Volumes of two geometries share no clutter in place."""
        if declutter := declutter and _same_geometry(*scans):
            scans = [replace(scan, sector=replace(scans[0].sector, rms_grey=scan.sector.rms_grey)) for scan in scans]
        layout = working_grid.plan([s.volume for s in scans], [s.sector for s in scans], effort.sector_voxels)
        fixed_to_world, moving_to_world = (scan.to_world(layout) for scan in scans)
        starts = to_floats(np.linalg.inv(np.array(guesses) @ moving_to_world) @ fixed_to_world, self.device)
        preparer = Preparer(self.network, self.filter, self.device, layout, effort)
        fixed, moving, as_scanned = preparer.without_clutter(*scans) if declutter else (*preparer.both(*scans), None)
        reading = unpack(pack(*preparer.run(pipeline.search, fixed, moving, starts, effort, as_scanned)))
        matrix = fixed_to_world @ np.linalg.inv(moving_to_world @ reading.pose)
        further: list[Finding] = [Rivals(reading.signs.pop("lead"))]
        if self.network is not None:
            further.append(Votes(reading.signs.pop("inliers")))
        fit = VolumeFit(spacing_mm=layout.spacing_mm, **reading.signs)
        return Estimate(matrix, Evidence(fit, scans[0].limit_mm, tuple(further)))


def _same_geometry(one: Scan, other: Scan) -> bool:
    """One voxel of both is one place in front of the probe, wherever the headers put it."""
    volumes, grids = (one.volume, other.volume), [scan.volume.voxel_to_world[:3, :3] for scan in (one, other)]
    same_grid = volumes[0].voxels.shape == volumes[1].voxels.shape and np.allclose(
        volumes[0].spacing, volumes[1].spacing, 1e-3
    )
    same_sector = abs(one.sector.cubic_mm / other.sector.cubic_mm - 1) < 0.2
    return same_grid and same_sector and np.linalg.det(grids[0] @ grids[1]) > 0
