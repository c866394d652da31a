"""One probe motion between two recordings, of which one or both are loops."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from usreg.align.estimation import Estimate, Estimator
from usreg.compute.motions import made_rigid
from usreg.scan.working_grid import Scan
from usreg.tracking.frames import one_loop
from usreg.tracking.reference import Reference
from usreg.tracking.steadiness import SAME_HEART
from usreg.trust.volumes import Loop

FRAMES_USED = 6
SEARCHES = 3


def register_loops(estimator: Estimator, fixed: Sequence[Scan], moving: Sequence[Scan], guess: np.ndarray) -> Estimate:
    """Frames spread over the shorter recording each find their own phase in the longer one.

    The signs name the best pair: `frame` of the longer recording, or of the fixed if equal, and `other_frame`.
    """
    if len(fixed) < len(moving):
        back = register_loops(estimator, moving, fixed, np.linalg.inv(guess))
        return replace(back, moving_to_fixed=np.linalg.inv(back.moving_to_fixed))
    reference = Reference(one_loop(fixed), estimator)
    chosen = np.unique(np.linspace(0, len(moving) - 1, FRAMES_USED).round().astype(int)).tolist()  # both ends

    for first in chosen[:: -(-len(chosen) // SEARCHES)]:
        found = reference.find(moving[first], guess).at(other_frame=first)
        if found.verdict.trusted:
            break
        if found.verdict.reason_code == "reference-moved":
            return found
    else:
        return found
    estimates, pose = [found], found.moving_to_fixed
    for number in chosen:
        if number != first:
            near = reference.follow(moving[number], pose).adding(*found.mirror)
            estimates.append((near if near.is_near else reference.find(moving[number], pose)).at(other_frame=number))
    joint = combine(estimates, moving[first])
    return joint.with_fit(similarity_before=found.fit.similarity_before)


def combine(estimates: Sequence[Estimate], moving: Scan) -> Estimate:
    """The weighted mean of the trusted estimates, with how far they differ and how many of the others stray from it.

    A pair that is not trusted by itself must still show the same heart, as near the mean as its own error allows.
    """
    trusted = [estimate for estimate in estimates if estimate.verdict.trusted]
    best = min(trusted or estimates, key=lambda estimate: estimate.verdict.expected_error_mm)
    if not trusted or len(estimates) == 1:
        return best
    errors = np.array([estimate.verdict.expected_error_mm for estimate in trusted])
    weights = (errors + 1e-6) ** -2 / ((errors + 1e-6) ** -2).sum()
    matrix = made_rigid(np.tensordot(weights, [estimate.moving_to_fixed for estimate in trusted], 1), moving.centre)

    spread = float(np.sqrt(weights @ [moving.gap_mm(e.moving_to_fixed, matrix) ** 2 for e in trusted]))
    strays = sum(not _bears_out(estimate, matrix, moving) for estimate in estimates)
    return Estimate(matrix, best.evidence.adding(Loop(len(trusted), strays, spread)))


def _bears_out(estimate: Estimate, matrix: np.ndarray, moving: Scan) -> bool:
    gap, verdict = moving.gap_mm(estimate.moving_to_fixed, matrix), estimate.verdict
    allowed = moving.limit_mm if verdict.trusted else min(verdict.expected_error_mm, 3 * moving.limit_mm)
    return estimate.fit.similarity > SAME_HEART and not estimate.fit.may_be_clutter and gap <= allowed
