"""How well the CT's predicted echoes explain the ultrasound in a pose, and which way each sample pulls.

A pose is probe_to_ct. A twist is a small rotation vector and a shift in the probe's frame, as in `rigid.from_twist`.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import constant, to_floats
from usreg.ct import echo_model
from usreg.ct.materials import Lookup
from usreg.ct.neighbourhoods import Neighbourhoods, along, windows
from usreg.ct.plans import Detail
from usreg.ct.rays import Rays

SHEET = 0.4
"""In multiples of the blur: how far to each side of its plane a 2D image is rendered."""
STREAK_MM = 12.0
"""What stays the same this far along a ray is put down to a shadow that the CT does not explain."""
DAMPING, DAMPING_2D = 0.03, 0.005
"""Of the mean stiffness, for each mm² of blur: without it a weakly held direction would take wild steps."""
IN_PLANE = slice(1, None, 2)
"""The parts of a twist that keep a 2D image in its plane."""


class Comparison(NamedTuple):
    """For each of B poses."""

    score: Tensor
    """(B,): the share of the ultrasound's local structure that the CT explains, up to 1."""
    similarity: Tensor
    """(B,): the mean local correlation."""
    weights: Tensor
    """(B, 8): of the echo model's terms."""
    expected: Tensor
    """(B, T, W, D): what the CT predicts for `Level.detail`."""
    slopes: list[Tensor]
    """Each (B, n): the change of the predicted echo from one sample to the next, along an axis of `Level.duals`."""
    stiffness: Tensor
    misfit: Tensor
    """(B, n): each sample's weight in the least squares, and its residual times that weight."""


class Fit(NamedTuple):
    """For each of B poses."""

    poses: Tensor
    score: Tensor
    similarity: Tensor
    weights: Tensor
    hessian: Tensor
    """(B, 6, 6)"""
    pulls: Tensor
    """(B, 6, n): each sample's part of the gradient."""


class Level:
    """The ultrasound and the CT's materials at one blur. `in_plane` is for a CT that is one slice."""

    def __init__(self, rays: Rays, materials: Lookup, sigma_mm: float, detail: Detail, in_plane: bool) -> None:
        device, points = rays.grey.device, rays.points
        self.rays, self.materials, self.sigma_mm, self.step_mm = rays, materials, sigma_mm, rays.step_mm
        self.flat, self.free = len(points) == 1, IN_PLANE if in_plane else slice(None)
        self._slopes = {axis: echo_model.slope_matrix(n, device) for axis, n in enumerate(rays.grey.shape) if n > 1}
        tangents = [along(points.movedim(-1, 0), axis, slope).movedim(0, -1) for axis, slope in self._slopes.items()]
        halfway = [float(tangent[..., points.shape[2] // 2, :].norm(dim=-1).mean()) for tangent in tangents]
        gaps_mm = dict(zip(self._slopes, halfway, strict=True))

        self.one_slice = in_plane
        self.two_sheets = self.flat and not in_plane
        """A 2D image is rendered on both sides of its plane: the mean is the image, and the difference its slope."""
        rendered = points
        if self.two_sheets:
            sides = to_floats(np.outer([-1, 1], [0, SHEET * sigma_mm, 0]), device)
            rendered = points + sides[:, None, None]
            tangents.append((sides[1] - sides[0]).expand_as(points))
        self.points = torch.nn.functional.pad(rendered.reshape(-1, 3).T, (0, 0, 0, 1), value=1.0)
        """(4, sheets × n)"""
        self.duals = torch.stack([tangent / tangent.square().sum(-1, keepdim=True) for tangent in tangents])
        """(axes, T, W, D, 3): a slope along an axis, times this, is that axis's part of the gradient."""
        twists = torch.cat([torch.linalg.cross(points.expand_as(self.duals), self.duals), self.duals], -1)
        self._twists = (twists * plane_parts(device).T if in_plane else twists).flatten(1, 3).mT.contiguous()
        self.metric = rigid.twist_metric(points.view(1, -1, 3), torch.ones_like(rays.grey).view(1, -1))[0]
        """(6, 6): the mean squared distance by which a twist moves the samples."""

        self._near = Neighbourhoods(rays.grey, gaps_mm, detail.mean_reach * sigma_mm)
        self._wide = Neighbourhoods(rays.grey, gaps_mm, detail.gain_reach * sigma_mm)
        self._flat_us, self._flat_ct = detail.flat_us**2, detail.flat_ct**2
        self._streaks = windows(len(rays.depths), round(STREAK_MM / self.step_mm, 1), device)
        self._streak_means = self._streaks / self._streaks.sum(0)
        self._shells = rays.inside / rays.inside.sum((0, 1)).clamp(min=1)
        self._cover = self._near.spread(self._near.gather(rays.inside)).clamp(min=1e-3)
        self._count = self._wide.gather(rays.inside).clamp(min=1e-3)
        self.detail = self._detail(rays.grey)
        self._variance = self._wide.gather(self.detail.square()) / self._count
        say = self._count * self._variance / (self._variance + self._flat_us)
        self._say = say / say.sum().clamp(min=1e-9)
        self.even = self._wide.spread(1 / (self._variance + self._flat_us)).sqrt()
        """The detail times this has about the same contrast everywhere."""

    def fit(self, typical: Tensor, poses: Tensor, weights: Tensor | None = None) -> Fit:
        """The normal equations for a twist of each of (B, 4, 4) poses."""
        found = self.compare(typical, poses, self.points, weights)
        jacobian = chain_rule(found.slopes, self._twists)
        hessian = (jacobian * found.stiffness[:, None]) @ jacobian.mT
        mean = hessian[:, 3:, 3:].diagonal(dim1=1, dim2=2).mean(1)[:, None, None]
        damping = (DAMPING_2D if self.flat else DAMPING) * self.sigma_mm**2
        hessian = hessian + self.metric * (damping * mean + 1e-4)
        return Fit(poses, found.score, found.similarity, found.weights, hessian, jacobian.mul_(found.misfit[:, None]))

    def compare(self, typical: Tensor, poses: Tensor, points: Tensor, weights: Tensor | None = None) -> Comparison:
        """`points` is `self.points`, or a deformed copy. Unless given, the `weights` are fitted, from the `typical`."""
        sampled = self.materials(poses, points).unflatten(2, (-1, *self.rays.grey.shape[1:]))
        terms = echo_model.terms(sampled, self.rays.depths, self.step_mm, self.sigma_mm)
        if weights is None:
            rows = (self._detail(self._mid_sheet(terms)) * self.even).flatten(2)
            weights = echo_model.fitted_weights(rows, (self.detail * self.even).flatten(), typical)
        sheets = (weights[:, None] @ terms.flatten(2)).view_as(terms[:, 0])
        predicted = self._mid_sheet(sheets)
        expected = self._detail(predicted)
        slopes = [along(predicted, axis, matrix) for axis, matrix in self._slopes.items()]
        if self.two_sheets:
            slopes.append(sheets[:, 1:] - sheets[:, :1])

        own, shared = self._wide.gather(torch.stack([expected * expected, expected * self.detail])) / self._count
        own, variance = own + self._flat_ct, self._variance + 1e-6
        correlation = shared * (own * variance).rsqrt()
        local = _local_weights(correlation, own, variance, self._flat_us)
        pull, stiffness = self._wide.spread(local) * self.rays.inside
        parts = self._say * correlation
        return Comparison(
            score=(parts * correlation.abs()).sum((1, 2, 3)),
            similarity=parts.sum((1, 2, 3)),
            weights=weights,
            expected=expected,
            slopes=[slope.flatten(1) for slope in slopes],
            stiffness=stiffness.flatten(1),
            misfit=(pull * self.detail - stiffness * expected).flatten(1),
        )

    def pooled(self, fields: Tensor) -> Tensor:
        """(..., n) samples -> (..., cells) sums over neighbourhoods."""
        return self._near.gather(fields.unflatten(-1, self.rays.grey.shape)).flatten(-3)

    def _mid_sheet(self, sheets: Tensor) -> Tensor:
        return (sheets[..., :1, :, :] + sheets[..., 1:, :, :]) / 2 if self.two_sheets else sheets

    def _detail(self, fields: Tensor) -> Tensor:
        """(..., T, W, D) less their local mean, and less their streaks.

        Reverberation draws whole shells around the probe, as no wall does, so each depth's mean goes too.
        """
        inside = self.rays.inside
        local = (fields - self._near.spread(self._near.gather(fields * inside)) / self._cover).mul_(inside)
        local.addcmul_(local.sum((-3, -2), keepdim=True), self._shells, value=-1)
        return local.sub_(local @ self._streak_means @ self._streaks.T)


def chain_rule(slopes: list[Tensor], rates: Tensor) -> Tensor:
    """(B, m, n): how m parameters change the predicted echo, from the (axes, m, n) rates at which they move samples.

    The slopes are those of the image that is already rendered, so a derivative costs no further lookup in the CT.
    """
    jacobian = rates[0] * slopes[0][:, None]
    for rate, slope in zip(rates[1:], slopes[1:], strict=True):
        jacobian.addcmul_(rate, slope[:, None])
    return jacobian


def _local_weights(correlation: Tensor, own: Tensor, variance: Tensor, flat: float) -> Tensor:
    """(2, ...): the weights of the ultrasound and of the prediction in each neighbourhood's misfit.

    Each has its own gain, and by maximum likelihood one that fits badly counts for little.
    """
    sure = correlation.clamp(0.1, 1)
    gain = sure * (variance / own).sqrt()
    unexplained = variance * (1.1 - sure.square()) + flat / 4
    return torch.stack([gain, gain * gain]) / unexplained


@constant
def plane_parts(device: torch.device) -> Tensor:
    """(6, 1): 1 for the parts of IN_PLANE, else 0."""
    return rigid.identity(6, device)[:, IN_PLANE].sum(1, keepdim=True)
