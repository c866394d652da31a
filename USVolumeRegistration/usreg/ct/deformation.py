"""What no rigid motion explains: a wrong scale, or a heart that has contracted since the CT.

From the rigid pose, the ultrasound is first allowed to change its size, and then to stretch and bend. A warp is
(3, m) coefficients in mm. Times m shapes, which are 1, x, y, z and some Gaussian bumps, they give the displacement.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import constant, to_array, to_floats
from usreg.ct.cascade import Scene, best_first
from usreg.ct.fit import Comparison, Level, chain_rule
from usreg.ct.steps import refine
from usreg.trust.ct import SURE_GAIN, Deformation

BUMP_MM = 32.0
"""The distance between the centres of the bumps."""
AFFINE = 4
"""The number of shapes before the bumps."""
UNBENDING = 0.2
DAMPING, DAMPING_2D = 0.03, 0.01
"""Of the mean stiffness: the pull of the bumps towards 0, and the resistance to a step."""
STRIDE, MOMENTUM = 1.5, 0.5
BEND_STEPS, RESCALING_STEPS = 3, 5
NO_GAIN, SLICE_GAIN = 0.03, 0.05
"""A slice cannot leave its plane, so its first steps show whether more bending, or another scale, finds anything."""
RESCALINGS = (0.91, 1.1)
HESSIAN_SAMPLES = 3000
"""The Hessian only sizes a step, and would be most of its cost, so it is taken from about this many samples."""


class Warped(NamedTuple):
    warp: Tensor
    fit: Comparison

    @property
    def score(self) -> float:
        """Kept from 0, to divide by."""
        return float(self.fit.score.clamp(min=0.05))


def measure_deformation(scene: Scene, pose: Tensor, typical: Tensor) -> Deformation:
    """`pose` is the best rigid one."""
    level, tissue = scene.finest, scene.probe.tissue
    middle, centres = (to_floats(points, pose.device) for points in _bumps(tissue))
    shapes = _shapes(level.rays.points.view(-1, 3), middle, centres)
    modes = partial(_modes, len(shapes), level.flat, level.two_sheets or not level.flat, pose.device)

    def tried(warp: Tensor, weights: Tensor | None = None) -> Warped:
        shifts = torch.nn.functional.pad(warp @ shapes, (0, 0, 0, 1)).repeat(1, 2 if level.two_sheets else 1)
        return Warped(warp, level.compare(typical, pose[None], level.points + shifts, weights))

    def bend(latest: Warped) -> Warped:
        step, before = torch.zeros_like(latest.warp), latest.score
        for left in reversed(range(BEND_STEPS)):
            step = MOMENTUM * step + STRIDE * _step(level, latest, shapes, modes(bending=True))
            latest = tried(latest.warp + step, latest.fit.weights if left and not level.two_sheets else None)
            if left == BEND_STEPS - 1 and level.one_slice and latest.score < (1 + NO_GAIN) * before:
                break
        return latest

    def or_rescaled(found: Warped) -> Warped:
        warp = _as_warp(rigid.invert(pose) @ _best_rescaling(scene, pose, typical, middle), middle, len(shapes))
        return max(found, tried(warp), key=lambda one: one.score)

    as_it_is = tried(shapes.new_zeros(3, len(shapes)))
    scaled = tried(STRIDE * _step(level, as_it_is, shapes, modes(bending=False)), as_it_is.fit.weights)
    bent = bend(or_rescaled(scaled) if level.two_sheets else scaled)
    # What cannot slip into another plane shows when something is amiss. Only then is it worth finding out what.
    amiss = not level.two_sheets and bent.score > (1 + (SLICE_GAIN if level.flat else SURE_GAIN)) * as_it_is.score
    if amiss and (rescaled := or_rescaled(scaled)) is not scaled:
        bent = max(bent, bend(rescaled), key=lambda one: one.score)

    shifts = to_array(bent.warp @ _shapes(to_floats(tissue, pose.device), middle, centres)).T.astype(np.float64)
    stretches = principal_stretches(tissue, shifts, [0, 2] if level.flat else [0, 1, 2])
    return Deformation(
        scale=1 + float(stretches.mean()),
        stretch=float(abs(stretches).max()),
        deformation_mm=float(np.linalg.norm(shifts, axis=1).mean()),
        deformation_gain=bent.score / as_it_is.score - 1,
        bending_gain=bent.score / float(np.maximum(as_it_is.score, scaled.score)) - 1,
    )


def principal_stretches(points: np.ndarray, shifts: np.ndarray, axes: list[int]) -> np.ndarray:
    """Of the linear map that best explains small (n, 3) shifts of points: 0.1 is 10% longer."""
    centred = (points - points.mean(0))[:, axes]
    slopes = np.linalg.solve(centred.T @ centred, centred.T @ shifts[:, axes])
    return np.linalg.eigvalsh(slopes + slopes.T) / 2 if np.isfinite(slopes).all() else np.full(len(axes), np.nan)


def _best_rescaling(scene: Scene, pose: Tensor, typical: Tensor, middle: Tensor) -> Tensor:
    """The best pose with one of RESCALINGS built in, along every axis or along one.

    At a wrong scale the rigid pose fits a few walls and leaves the others too far off to pull, so steps from it fail.
    """
    axes = np.eye(3)[[0, 2] if scene.probe.flat else [0, 1, 2]]
    factors = [factor**along for factor in RESCALINGS for along in (axes.sum(0), *axes)]
    scales = to_floats(np.array(factors), pose.device)
    poses = pose @ rigid.compose(scales.diag_embed(), middle * (1 - scales))
    coarse, fine = map(scene.level, scene.plan.stages[-2:])
    poses, fits = refine(coarse, typical, poses, RESCALING_STEPS)
    poses, fits = refine(fine, typical, poses[best_first(fits[-1].score)[: len(poses) // 2]], RESCALING_STEPS)
    return poses[best_first(fits[-1].score)[0]]


def _as_warp(affine: Tensor, middle: Tensor, count: int) -> Tensor:
    """4x4 -> (3, count)"""
    linear = affine[:3, :3] - rigid.identity(3, affine.device)
    at_middle = linear @ middle + affine[:3, 3]
    return torch.nn.functional.pad(torch.cat([at_middle[:, None], linear * BUMP_MM], 1), (0, count - AFFINE))


def _bumps(tissue: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle of the sector, and the centres of those cells of a grid that hold a fair part of it."""
    middle = tissue.mean(0)
    cells, counts = np.unique(np.round((tissue - middle) / BUMP_MM).astype(int), axis=0, return_counts=True)
    return middle, middle + BUMP_MM * cells[counts >= 0.1 * counts.max()]


def _shapes(points: Tensor, middle: Tensor, centres: Tensor) -> Tensor:
    """(n, 3) -> (m, n). A bump's tail is cut, since a processor is slow with numbers very near 0."""
    bumps = torch.cdist(centres, points).square_().div_(-2 * (0.7 * BUMP_MM) ** 2).clamp_(min=-12).exp_()
    return torch.cat([torch.ones_like(bumps[:1]), (points - middle).T / BUMP_MM, bumps])


@constant
def _modes(count: int, flat: bool, leaves_plane: bool, device: torch.device, bending: bool) -> Tensor:
    """(k, 3, count): warps for each way in which the image may move. A 2D image stays flat."""
    eye, within = np.eye(3), [0, 2] if flat else [0, 1, 2]
    shifts = [np.c_[eye[axis], 0 * eye] for axis in (range(3) if leaves_plane else within)]
    turns = [np.cross(eye, eye[axis]) for axis in (range(3) if leaves_plane else [1])]
    stretches = [np.outer(eye[a], eye[b]) + np.outer(eye[b], eye[a]) for a in within for b in within if a <= b]
    linear = [np.c_[np.zeros(3), matrix] for matrix in turns + (stretches if bending else [eye])]
    affine = np.pad(shifts + linear, ((0, 0), (0, 0), (0, count - AFFINE)))
    bumps = [np.outer(eye[axis], bump) for axis in within for bump in np.eye(count)[AFFINE:] if bending]
    return to_floats(np.array([*affine, *bumps]), device)


def _step(level: Level, latest: Warped, shapes: Tensor, modes: Tensor) -> Tensor:
    """The damped Gauss-Newton change of a warp, along the modes."""
    warp, found = latest
    rows, gradient = modes.flatten(1), chain_rule(found.slopes, level.duals.flatten(1, 3).mT)[0]
    every = (shapes.shape[1] // HESSIAN_SAMPLES) | 1  # odd, since a ray has an even number of samples
    some_shapes, stiff = shapes[:, ::every].contiguous(), (gradient * found.stiffness.sqrt())[:, ::every]
    jacobian = (stiff[:, None] * some_shapes).flatten(0, 1)
    mean = every * stiff.square().sum() / 3 + 1e-4
    moved = (modes @ (some_shapes @ some_shapes.T / some_shapes.shape[1])).flatten(1) @ rows.T
    unbending = modes[:, :, AFFINE:].sum((1, 2)) * (UNBENDING / (len(shapes) - AFFINE + 1))
    resistance = (DAMPING_2D if level.flat else DAMPING) * moved + unbending.diag()
    hessian = every * rows @ (jacobian @ jacobian.T) @ rows.T + mean * resistance
    pull = rows @ ((gradient * found.misfit) @ shapes.T).flatten() - mean * unbending * (rows @ warp.flatten())
    return (rigid.solve(hessian, pull) @ rows).view_as(warp)
