"""Gauss-Newton steps that make the CT's predicted echoes explain the ultrasound. A pose is probe_to_ct."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import constant, to_floats
from usreg.compute.grids import gaussian_rows
from usreg.ct import echo_model
from usreg.ct.rays import Rays

NEIGHBOURHOOD = 2.0
"""In multiples of a level's blur: the reach of the local mean. Gain is fitted over half as much again."""
FLAT_US, FLAT_CT = 0.07, 0.016
"""Local contrast below which a region has little say."""
PRIOR = 0.1
"""The pull of the typical weights."""
STRIDE = 1.3
STRIDE_OUT_OF_PLANE, MOMENTUM, LONGEST_GLIDE = 2.5, 0.5, 1.4
"""A 2D image seems to be held in its plane far more stiffly than it is, so those steps are lengthened, up to this
multiple of the blur."""
STREAK_MM = 12.0
"""What stays the same this far along a ray is put down to a shadow that the CT does not explain."""
DAMPING, DAMPING_2D = 0.03, 0.005
"""Of the mean stiffness, for each mm² of blur: without it a weakly held direction would take wild steps."""
IN_PLANE = slice(1, None, 2)
"""The parts of a twist that keep a 2D image in its plane."""


Materials = Callable[[Tensor, Tensor], Tensor]
"""(B, 4, 4) poses and (4, n) points -> (B, 5, n): the channels of `echo_model.materials` there."""


class Fit(NamedTuple):
    """For each of B poses."""

    poses: Tensor
    score: Tensor
    """(B,): the share of the ultrasound's local structure that the CT explains, up to 1."""
    similarity: Tensor
    """(B,): the mean local correlation."""
    hessian: Tensor
    """(B, 6, 6)"""
    pulls: Tensor
    """(B, 6, n): each sample's part of the gradient."""


class Level:
    """The ultrasound and the CT's materials at one blur. `in_plane` is for a CT that is one slice."""

    def __init__(self, rays: Rays, materials: Materials, sigma_mm: float, in_plane: bool) -> None:
        device, points = rays.grey.device, rays.points
        flat = len(points) == 1
        self.damping = (DAMPING_2D if flat else DAMPING) * sigma_mm**2
        self.free = IN_PLANE if in_plane else slice(None)
        self.rays, self.materials, self.sigma_mm, self.step_mm = rays, materials, sigma_mm, rays.step_mm
        slopes = [echo_model.slope_matrix(n, device) if n > 1 else None for n in rays.grey.shape]
        self.slopes = [(axis, matrix) for axis, matrix in enumerate(slopes) if matrix is not None]
        tangents = [_along(points.movedim(-1, 0), axis, matrix).movedim(0, -1) for axis, matrix in self.slopes]
        gaps = [float(tangent[..., points.shape[2] // 2, :].norm(dim=-1).mean()) for tangent in tangents]

        # A 2D image is rendered on both sides of its plane: the mean is the image, and the difference its slope.
        self.sheets = 2 if flat and not in_plane else 1
        sides = to_floats(np.outer([-1, 1], [0, 0.4 * sigma_mm, 0]), device)
        rendered = points + sides[:, None, None] if self.sheets == 2 else points
        self.points = torch.nn.functional.pad(rendered.reshape(-1, 3).T, (0, 0, 0, 1), value=1.0)
        if self.sheets == 2:
            tangents.append((sides[1] - sides[0]).expand_as(points))
        duals = torch.stack([tangent / tangent.square().sum(-1, keepdim=True) for tangent in tangents])
        twists = torch.cat([torch.linalg.cross(points.expand_as(duals), duals), duals], -1)
        self.twists = (twists * _in_plane(device).T if in_plane else twists).flatten(1, 3).mT.contiguous()

        self.metric = rigid.twist_metric(points.view(1, -1, 3), torch.ones_like(rays.grey).view(1, -1))[0]
        """(6, 6): the mean squared distance by which a twist moves the samples."""

        def windows(reach_mm: float) -> list[tuple[int, Tensor]]:
            sigmas = [round(max(reach_mm / gap, 0.7), 1) for gap in gaps]
            return [(a, _windows(len(m), s, device)) for (a, m), s in zip(self.slopes, sigmas, strict=True)]

        self.near, self.wide = windows(NEIGHBOURHOOD * sigma_mm), windows(1.5 * NEIGHBOURHOOD * sigma_mm)
        self.streaks = _windows(len(rays.depths), round(STREAK_MM / self.step_mm, 1), device)
        self.streak_means = self.streaks / self.streaks.sum(0)
        self.cover = _spread(_gather(rays.inside, self.near), self.near).clamp(min=1e-3)
        detail = self._detail(rays.grey)
        self.count = _gather(rays.inside, self.wide).clamp(min=1e-3)
        self.detail, self.variance = detail, _gather(detail.square(), self.wide) / self.count
        self.say = self.count * self.variance / (self.variance + FLAT_US**2)
        self.say = self.say / self.say.sum().clamp(min=1e-9)
        self.even = _spread(1 / (self.variance + FLAT_US**2), self.wide).sqrt()

    def refine(self, typical: Tensor, poses: Tensor, steps: int) -> tuple[Tensor, list[Fit]]:
        """Improve (B, 4, 4) poses. Also returns the fit before each step."""
        fits, glide = [], poses.new_zeros(())
        for _ in range(steps):
            fits.append(self.fit(typical, poses))
            hessian, pull = fits[-1].hessian, fits[-1].pulls.sum(-1, keepdim=True)
            twist = rigid.solve(hessian, pull)
            if self.sheets == 2:
                kept = _in_plane(poses.device)
                within = rigid.solve(hessian * kept * kept.T + rigid.identity(6, kept.device) * (1 - kept), kept * pull)
                glide = MOMENTUM * glide + STRIDE_OUT_OF_PLANE * (twist - within)
                glide *= (LONGEST_GLIDE * self.sigma_mm * (glide.mT @ self.metric @ glide + 1e-9).rsqrt()).clamp(max=1)
                twist = within
            poses = poses @ rigid.from_twist((STRIDE * twist + glide)[..., 0].nan_to_num_(0, 0, 0))
        return poses, fits

    def fit(self, typical: Tensor, poses: Tensor) -> Fit:
        """`typical` is the echo model's weights, which the fitted ones lean towards."""
        sampled = self.materials(poses, self.points).unflatten(2, (-1, *self.rays.grey.shape[1:]))
        sheets = self._predict(sampled, typical)
        predicted = self._mid_sheet(sheets)
        expected = self._detail(predicted)
        slopes = [_along(predicted, axis, matrix) for axis, matrix in self.slopes]
        if self.sheets == 2:
            slopes.append(sheets[:, 1:] - sheets[:, :1])

        own, shared = _gather(torch.stack([expected * expected, expected * self.detail]), self.wide) / self.count
        own = own + FLAT_CT**2
        variance = self.variance + 1e-6
        correlation = shared * (own * variance).rsqrt()
        # Each neighbourhood has its own gain, and by maximum likelihood one that fits badly counts for little.
        sure = correlation.clamp(0.1, 1)
        gain = sure * (variance / own).sqrt()
        weight = gain / (variance * (1.1 - sure.square()) + FLAT_US**2 / 4)
        pull, stiffness = _spread(torch.stack([weight, weight * gain]), self.wide) * self.rays.inside

        jacobian = self.twists[0] * slopes[0].flatten(1)[:, None]
        for twists, slope in zip(self.twists[1:], slopes[1:], strict=True):
            jacobian.addcmul_(twists, slope.flatten(1)[:, None])
        hessian = (jacobian * stiffness.flatten(1)[:, None]) @ jacobian.mT
        mean = hessian[:, 3:, 3:].diagonal(dim1=1, dim2=2).mean(1)[:, None, None]
        hessian = hessian + self.metric * (self.damping * mean + 1e-4)
        pulls = jacobian.mul_((pull * self.detail - stiffness * expected).flatten(1)[:, None])
        parts = self.say * correlation
        return Fit(poses, (parts * correlation.abs()).sum((1, 2, 3)), parts.sum((1, 2, 3)), hessian, pulls)

    def pooled(self, fields: Tensor) -> Tensor:
        """(..., n) samples -> (..., cells) sums over neighbourhoods."""
        return _gather(fields.unflatten(-1, self.rays.grey.shape), self.near).flatten(-3)

    def _predict(self, sampled: Tensor, typical: Tensor) -> Tensor:
        terms = echo_model.terms(sampled, self.rays.depths, self.step_mm, self.sigma_mm)
        rows = (self._detail(self._mid_sheet(terms)) * self.even).flatten(2)
        normal, target = rows @ rows.mT, rows @ (self.detail * self.even).flatten()
        size = (normal @ typical @ typical + 1e-6)[:, None]
        scale = ((target @ typical)[:, None] / size).clamp(min=0.1)
        pull = PRIOR * size / typical.square().sum()
        normal = normal + pull[..., None] * rigid.identity(len(typical), rows.device)
        weights = torch.linalg.solve_ex(normal, target / scale + pull * typical).result
        weights = weights * (size / ((normal @ weights[..., None])[..., 0] * weights).sum(1, keepdim=True)).sqrt()
        return (weights[:, None] @ terms.flatten(2)).view_as(terms[:, 0])

    def _mid_sheet(self, sheets: Tensor) -> Tensor:
        return (sheets[..., :1, :, :] + sheets[..., 1:, :, :]) / 2 if self.sheets == 2 else sheets

    def _detail(self, fields: Tensor) -> Tensor:
        """(..., T, W, D) less their local mean."""
        inside = self.rays.inside
        local = (fields - _spread(_gather(fields * inside, self.near), self.near) / self.cover).mul_(inside)
        return local.sub_(local @ self.streak_means @ self.streaks.T)


@constant
def _in_plane(device: torch.device) -> Tensor:
    """(6, 1): 1 for those parts, else 0."""
    return rigid.identity(6, device)[:, IN_PLANE].sum(1, keepdim=True)


@lru_cache(maxsize=512)
def _windows(length: int, sigma: float, device: torch.device) -> Tensor:
    """(length, cells): overlapping windows that add up to 1 everywhere."""
    cells = min(max(round(length / (1.6 * sigma)), 1), length)
    rows = gaussian_rows((np.arange(cells) + 0.5) * length / cells - 0.5, length, sigma)
    return to_floats((rows / rows.sum(0)).T, device)


def _along(fields: Tensor, axis: int, matrix: Tensor) -> Tensor:
    """Multiply one axis of (..., T, W, D) by an (in, out) matrix."""
    if axis == 2:
        return fields @ matrix
    return matrix.T @ fields if axis == 1 else (matrix.T @ fields.flatten(-2)).unflatten(-1, fields.shape[-2:])


def _gather(fields: Tensor, windows: list[tuple[int, Tensor]]) -> Tensor:
    for axis, matrix in windows[::-1]:
        fields = _along(fields, axis, matrix)
    return fields


def _spread(cells: Tensor, windows: list[tuple[int, Tensor]]) -> Tensor:
    for axis, matrix in windows:
        cells = _along(cells, axis, matrix.T)
    return cells
