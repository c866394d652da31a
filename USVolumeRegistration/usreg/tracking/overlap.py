"""Measuring a link between two views closely: on the finer grid, over the heartbeat, and with the speed of sound.

A wrong speed of sound bends each view about its own probe, so the rigid motion that fits their overlap is not the
probe's. The bend is therefore a seventh unknown. As for a 2D image, each frame's phase is among the unknowns too.
"""

import numpy as np
import torch
from torch import Tensor

from usreg.align.patches import Comparison, Image, Patches, basis_of, compare, tiles, with_slopes
from usreg.align.pipeline import PATCH_SIDE
from usreg.align.refinement import FEWEST_POINTS, evidence, similarity, weights
from usreg.compute import rigid
from usreg.compute.backend import to_array, to_floats
from usreg.compute.grids import lattice
from usreg.scan.inputs import spread_evenly
from usreg.tracking.frames import Frames
from usreg.tracking.joint import Link, carried, from_twist, noise
from usreg.tracking.sound import misdrawn

FRAMES, STEPS, STRIDE = 5, 4, 1.2
FEWEST_PATCHES, LEAST_SIMILARITY = 20, 0.5
MARGIN = 4.0
"""From the scatter of the patches to an error that 19 links in 20 stay within. Neighbours share their artefacts."""
ONE_BEAT_MM = 0.8
"""One volume against a heartbeat errs by its own beat's shape and phase, which all of its patches share."""
_SOUND = 6
"""The unknowns are a twist, the speed of sound, and the shares of a frame's two neighbours."""


def measure(
    fixed: Frames, moving: Frames, start: np.ndarray, fixed_probe: np.ndarray | None, moving_probe: np.ndarray | None
) -> Link | None:
    """From a pose within a few mm. Each probe lies in its own view. None if the views do not fit there."""
    if len(fixed.grey) == 1 < len(moving.grey):
        back = measure(moving, fixed, np.linalg.inv(start), moving_probe, fixed_probe)
        return back and back.reversed()
    recorded = np.unique(moving.numbers, return_index=True)[1]
    image = Image(moving.grey[recorded[spread_evenly(len(recorded), FRAMES)].tolist(), None], 1)
    device, pose = image.grey.device, np.linalg.solve(moving.to_world, np.linalg.solve(start, fixed.to_world))
    points, shared = _shared_patches(fixed, image, to_floats(pose, device))
    if points.shape[1] < FEWEST_PATCHES:
        return None
    in_world = fixed.to_world @ np.vstack([to_array(points.flatten(1)), np.ones(points[0].numel())])
    bend = torch.zeros_like(points)
    if fixed_probe is not None and moving_probe is not None:
        apart = misdrawn(in_world, fixed_probe) - misdrawn(in_world, start @ moving_probe)
        bend = to_floats(fixed.to_index[:3, :3] @ apart, device).view_as(points)
    basis, sound = _basis(fixed, image, to_floats(pose, device), points, shared, bend), 0.0

    for _ in range(STEPS):
        bent = Patches(torch.add(points, bend, alpha=sound)[None], basis)
        fit = compare(bent, image, to_floats(pose, device).expand(len(basis), 4, 4))
        hessians, gradients = _without_phases(fit)
        inverse = np.linalg.inv(hessians.sum(0) + np.diag([1e-6] * _SOUND + [1.0]))
        step = -inverse @ gradients.sum(0)
        pose, sound = pose @ from_twist(STRIDE * step[:_SOUND]), sound + STRIDE * step[_SOUND]
    if not float(similarity(fit).mean()) >= LEAST_SIMILARITY:
        return None

    drift, pulls = inverse[:_SOUND, _SOUND] / inverse[_SOUND, _SOUND], MARGIN * (gradients + hessians @ step) @ inverse
    to_twist = -carried(fixed.to_world)  # these twists moved the fixed view, and a link's move the other
    scatter = (pulls[:, :_SOUND] - np.outer(pulls[:, _SOUND], drift)) @ to_twist.T
    as_drawn = fixed.to_world @ np.linalg.inv(moving.to_world @ pose @ from_twist(-sound * drift))
    # Patches that cannot see the bend agree about it, so their scatter is no measure there.
    variance = max(pulls[:, _SOUND] @ pulls[:, _SOUND], inverse[_SOUND, _SOUND])
    covariance = scatter.T @ scatter
    if len(moving.grey) == 1 < len(fixed.grey):
        covariance += noise(in_world, ONE_BEAT_MM)
    return Link(as_drawn, covariance, to_twist @ drift, sound, variance)


def _shared_patches(fixed: Frames, image: Image, pose: Tensor) -> tuple[Tensor, Tensor]:
    """The (3, P, n) points of the fixed grid's tiles that reach into both sectors, and which tiles they are."""
    every_second = (slice(1, -1, 2),) * 3
    points = lattice(fixed.grey.shape[1:], 1, pose.device)[every_second].permute(3, 0, 1, 2)
    seen = Image(image.grey[:1], 1).at(pose[None], points.flatten(1)[None]).view_as(points[0])
    both = (seen + fixed.grey[0][every_second]).isfinite().float()
    shared = (tiles(both[None, None], PATCH_SIDE, 0)[0, :, 0].sum(1) > FEWEST_POINTS).nonzero()[:, 0]
    return tiles(points[None], PATCH_SIDE, 0.0)[0, shared].transpose(0, 1).contiguous(), shared


def _basis(fixed: Frames, image: Image, pose: Tensor, points: Tensor, shared: Tensor, bend: Tensor) -> Tensor:
    """As `Patches.basis`, with a row for every unknown, of the fixed frame that is most like each of `image`."""
    grey = tiles(fixed.grey[None, :, 1:-1:2, 1:-1:2, 1:-1:2], PATCH_SIDE)[0, shared].transpose(0, 1)
    plain, scores = Patches(points[None], basis_of(grey, [], grey)), []
    for frame in image.grey:
        scores.append(evidence(compare(plain, Image(frame[None], 1), pose.expand(len(grey), 4, 4))))
    best = torch.stack(scores).argmax(1)
    slopes = tiles(with_slopes(fixed.grey[best])[:, 1:], PATCH_SIDE)[:, shared].transpose(1, 2) / 2
    neighbours = [grey[(best + side) % len(grey)] - grey[best] for side in (-1, 1)]
    rows = [*rigid.twist_rows(points[None], slopes, 1), (slopes * bend).sum(1), *neighbours]
    return basis_of(grey[best], rows, sum(rows[-3:], grey[best]))


def _without_phases(fit: Comparison) -> tuple[np.ndarray, np.ndarray]:
    """(P, 7, 7) and (P, 7): each patch's problem over all frames, where each frame blends as suits it best."""
    weight, own = weights(fit), slice(_SOUND + 1, None)
    hessians = to_array(fit.hessian * (weight * fit.correlation.clamp(min=0.3))[..., None, None]).astype(float)
    gradients, frames = to_array(fit.gradient * weight[..., None]).astype(float), hessians.sum(1)
    padding = 1e-3 * np.trace(frames[:, own, own].mean(0)) + 1e-6
    blends = frames[:, :, own] @ np.linalg.inv(frames[:, own, own] + padding * np.eye(2))
    rows = (np.eye(_SOUND + 3) - blends @ np.eye(_SOUND + 3)[own])[:, None, : _SOUND + 1]
    return (rows @ hessians @ rows.swapaxes(2, 3)).sum(0), (rows @ gradients[..., None]).sum(0)[..., 0]
