"""Fitting one plane, or two that share a probe and a moment, into the heartbeat of a view.

As between volumes, each patch has its own gain and offset. A plane alone can hardly tell the probe's motion from the
heart's, so the phase is among the unknowns: each step also blends the best frame with its two neighbours. Whatever the
heartbeat could explain then counts as uncertainty of the pose.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from usreg.align.patches import FLAT, zero_where_nan
from usreg.compute.backend import to_array, to_floats
from usreg.compute.grids import interpolate
from usreg.tracking.frames import Frames
from usreg.tracking.joint import from_twist, mean_gap_mm, noise, rms_travel
from usreg.tracking.planes.images import SIDE, Plane

FEWEST_POINTS = 16
"""A patch with no more points than this in both sectors has no say."""
ANGLES = np.radians(np.arange(0, 360, 5))
STRIDE = 1.4
"""Noise in the view's slopes makes each step too short, which this makes up for."""
DARK = 20.0
"""A patch counts from this grey level on, and in full from twice as much."""
REACH = 0.5
"""The slope out of the plane is taken between points so many steps to either side."""
LONGEST_STEP_MM, SETTLED_MM = 20.0, 0.25
SHARED_NOISE, BEAT_TO_BEAT_MM = 4.0, 0.4
"""A pose errs by so many times the scatter of its patches, which overlap, and by how beats differ in shape."""
JUMP = 0.5
"""A pose far from its start may belong to a wrong phase. Without a course, this share of the way is in doubt."""
_TURN, _UNKNOWNS = 2, 8
"""Of a plane: a twist of the probe, whose third part turns it about the beam, then the shares of two frames."""


class PlanePose(NamedTuple):
    probe: np.ndarray
    """4x4: from the frame of the probe, with the first plane as its xz plane."""
    angles: tuple[float, ...] = (0.0,)
    """Of each plane about the beam, in radians."""


class Fitted(NamedTuple):
    pose: PlanePose
    frame: int
    """Among the `Frames`."""
    score: float
    """How much of the planes fits better than chance. It ranks rival poses."""
    measures: dict[str, float]
    covariance: np.ndarray
    """(6, 6), of a twist of the probe."""


def turned(angle: float) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0, 0], [sin, cos, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def unturned(probe: np.ndarray, before: np.ndarray) -> np.ndarray:
    """A pose of the probe, turned about the beam to the angle that it had `before`."""
    move = np.linalg.solve(before, probe)
    return probe @ turned(-np.arctan2(move[1, 0] - move[0, 1], move[0, 0] + move[1, 1]))


def best_angles(plane: Plane, frames: Frames, probe_to_view: np.ndarray, count: int) -> list[float]:
    """The angles about the beam at which the plane is most like some frame, from every second point."""
    poses = np.array([probe_to_view @ turned(angle) for angle in ANGLES])
    seen = _sampled(frames, poses, plane.fan.points[:, ::2, ::2])
    scores = to_array(_scores(*_correlations(plane.grey[::2, ::2], seen, SIDE, SIDE // 2)).amax(1))
    peaks = (scores >= np.roll(scores, 1)) & (scores >= np.roll(scores, -1))
    return ANGLES[peaks][np.argsort(-scores[peaks])[:count]].tolist()


def fit(planes: Sequence[Plane], frames: Frames, start: PlanePose, most_steps: int) -> Fitted:
    """Gauss-Newton steps from `start`, each at the frame that fits best by then."""
    pose, tissue, before = start, planes[0].fan.tissue, None
    damping = np.diag([0] * 6 + [1.0] * (1 + len(planes)))
    damping[:6, :6] = np.linalg.inv(noise(tissue, LONGEST_STEP_MM))
    for _ in range(most_steps):
        poses = [pose.probe @ turned(angle) for angle in pose.angles]
        cuts = [_sampled(frames, at[None], plane.fan.points)[0] for plane, at in zip(planes, poses, strict=True)]
        scores = sum(_scores(*_correlations(plane.grey, cuts[n], SIDE, SIDE)) for n, plane in enumerate(planes))
        frame = int(torch.as_tensor(scores).argmax())
        parts = [
            _patches(plane, cuts[n], _out_of_plane(plane, frames, frame, poses[n]), frame).shared(
                _shared_unknowns(n, pose.angles)
            )
            for n, plane in enumerate(planes)
        ]
        patches = _Patches(*map(np.concatenate, zip(*parts, strict=True)))
        before = patches.similarity if before is None else before
        slope = patches.weight * patches.correlation.clip(0.3)
        inverse = np.linalg.inv(np.tensordot(slope, patches.hessian, 1) + damping)
        pulls = (patches.weight[:, None] * patches.gradient) @ inverse
        step = STRIDE * pulls.sum(0)
        angles = (0.0, *(np.add(pose.angles[1:], step[_UNKNOWNS:]).tolist()))
        pose = PlanePose(pose.probe @ from_twist(step[:6]), angles)
        if (last_step := rms_travel(np.outer(step[:6], step[:6]), tissue)) < SETTLED_MM:
            break
    own = sum(float(plane.grey.isfinite().sum()) for plane in planes)
    measures = {
        "overlap": min(float(patches.points.sum()) / 4 / own, 1),  # each point lies in four patches
        "similarity": patches.similarity,
        "similarity_before": before or 0.0,
        "weakest_plane": min(part.similarity for part in parts),
        "detail": float(patches.support @ patches.detail / max(patches.support.sum(), 1)),
        "spacing_mm": (spacing_mm := float(np.linalg.norm(planes[0].fan.steps[:, 0]))),
        "scatter": max(rms_travel(part[:6, :6], tissue) for part in (pulls.T @ pulls, inverse)) / spacing_mm,
        "last_step": last_step / spacing_mm,
    }
    score = float(patches.support @ (np.arctanh(patches.correlation.clip(-0.3, 0.97)) - 0.35)) / SIDE**2
    shape = inverse[:6, :6] / rms_travel(inverse[:6, :6], tissue) ** 2
    covariance = shape * (SHARED_NOISE * measures["scatter"] * spacing_mm) ** 2 + noise(tissue, BEAT_TO_BEAT_MM)
    measures["spread_mm"] = rms_travel(covariance, tissue)
    measures["images"] = 1
    measures["lag_mm"] = JUMP * mean_gap_mm(unturned(pose.probe, start.probe), start.probe, tissue)
    return Fitted(pose, frame, score, measures, covariance)


class _Patches(NamedTuple):
    """On the host. For each patch, the least-squares problem of the unknowns that would fit it best."""

    points: np.ndarray
    correlation: np.ndarray
    detail: np.ndarray
    """The correlation that is left once a slope of brightness is taken out: any two walls that face alike correlate."""
    brightness: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray

    @property
    def support(self) -> np.ndarray:
        """Ringing draws its arcs even in a shadow, where they match perfectly. So a dark patch has no say."""
        return (self.points - FEWEST_POINTS).clip(0) * ((self.brightness - DARK) / DARK).clip(0, 1)

    @property
    def weight(self) -> np.ndarray:
        correlation = self.correlation.clip(0.05, 1)
        return self.support * correlation / (1.04 - correlation**2)

    @property
    def similarity(self) -> float:
        return float(self.support @ self.correlation / max(self.support.sum(), 1))

    def shared(self, to_own: np.ndarray) -> "_Patches":
        return self._replace(gradient=self.gradient @ to_own, hessian=to_own.T @ self.hessian @ to_own)


def _shared_unknowns(number: int, angles: Sequence[float]) -> np.ndarray:
    """To the unknowns of one plane, from those of the first plane followed by the angles of the others."""
    to_own = np.eye(_UNKNOWNS, _UNKNOWNS + len(angles) - 1)
    to_own[:3, :3] = to_own[3:6, 3:6] = turned(-angles[number])[:3, :3]
    if number:
        to_own[_TURN, _UNKNOWNS + number - 1] = 1
    return to_own


def _sampled(frames: Frames, poses: np.ndarray, points: Tensor) -> Tensor:
    """(B, frames, H, W): every frame where (B, 4, 4) poses put (3, H, W) points, and NaN outside the view."""
    to_index = to_floats((frames.to_index @ poses)[:, :3], points.device)
    where = torch.baddbmm(to_index[:, :, 3:], to_index[:, :, :3], points.flatten(1).expand(len(poses), -1, -1))
    return interpolate(frames.grey[None], where).unflatten(2, points.shape[1:])


def _out_of_plane(plane: Plane, frames: Frames, frame: int, pose: np.ndarray) -> Tensor:
    """(H, W): how one frame's grey levels change over one step out of the plane."""
    sides = np.stack([np.eye(4)] * 2)
    sides[:, :3, 3] = np.outer([-REACH, REACH], plane.fan.steps[:, 2])
    behind, ahead = _sampled(frames._replace(grey=frames.grey[frame : frame + 1]), pose @ sides, plane.fan.points)
    return (ahead - behind)[0] / (2 * REACH)


def _correlations(grey: Tensor, seen: Tensor, side: int, stride: int) -> tuple[Tensor, Tensor]:
    """(..., patches) twice: the correlation of (H, W) with each (..., H, W), and the points that it is taken over."""
    shared = zero_where_nan(seen.new_ones(()), seen + grey)
    own, other = (grey.nan_to_num(0) - 90) * shared, (seen.nan_to_num(0) - 90) * shared
    down, across = (_windows(length, side, stride, seen.device) for length in grey.shape)
    fields = torch.stack([shared, own, other, own * own, other * other, own * other])
    count, first, second, first2, second2, both = (down @ (fields @ across.T)).flatten(-2)
    points = count + 1e-3
    spreads = (first2 - first**2 / points + FLAT * points) * (second2 - second**2 / points + FLAT * points)
    return (both - first * second / points) * spreads.clamp(min=1e-6).rsqrt(), count


def _windows(length: int, side: int, stride: int, device: torch.device) -> Tensor:
    """(windows, length): 1 within each window."""
    offsets = torch.arange(length, device=device) - torch.arange(stride - side, length, stride, device=device)[:, None]
    return ((offsets >= 0) & (offsets < side)).float()


def _scores(correlation: Tensor, count: Tensor) -> Tensor:
    return ((count - FEWEST_POINTS).clamp(min=0) * correlation.clamp(-0.3, 0.97).atanh()).sum(-1)


def _patches(plane: Plane, grey: Tensor, out_of_plane: Tensor, frame: int) -> _Patches:
    seen, points = grey[frame], plane.fan.points
    padded = pad(seen, (1, 1, 1, 1), value=torch.nan)
    along_rows, along_columns = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    per_step = torch.stack([along_rows / 2, along_columns / 2, out_of_plane])
    slope = torch.tensordot(to_floats(np.linalg.inv(plane.fan.steps).T, seen.device), per_step, 1)
    neighbours = torch.stack([grey[frame - 1], grey[(frame + 1) % len(grey)]]) - seen
    fields = [(seen - 90)[None], torch.linalg.cross(points, slope, dim=0), slope, neighbours, (plane.grey - 90)[None]]
    rows = torch.cat([torch.ones_like(seen)[None], *fields, points[::2]])
    rows = rows.nan_to_num(0) * zero_where_nan(seen.new_ones(()), rows.sum(0))
    half = SIDE // 2
    cells = rows.unflatten(2, (-1, half)).unflatten(1, (-1, half)).permute(1, 3, 0, 2, 4).flatten(3)
    sums = pad(cells @ cells.mT, (0, 0, 0, 0, 1, 1, 1, 1))
    sums = sums[1:] + sums[:-1]
    products = to_array((sums[:, 1:] + sums[:, :-1]).flatten(0, 1))
    products = products[products[:, 0, 0] > FEWEST_POINTS].astype(float)

    count, total, products = products[:, 0, 0], products[:, 0, 10], _regress_out(products, 0, 0)
    own, other = (products[:, n, n] + FLAT * count for n in (1, 10))
    without_gain, scale = _regress_out(products[:, 1:11, 1:11], 0, FLAT * count), (own * other) ** -0.5
    ends = products[:, [[1], [10], [11], [12]], [1, 10, 11, 12]]
    plain = _regress_out(_regress_out(ends, 2, 1), 3, 1)
    detail = plain[:, 0, 1] / np.sqrt((plain[:, 0, 0] + FLAT * count) * (plain[:, 1, 1] + FLAT * count))
    gradient, hessian = without_gain[:, 1:-1, -1] * scale[:, None], without_gain[:, 1:-1, 1:-1] / own[:, None, None]
    return _Patches(count, products[:, 1, 10] * scale, detail, total / count + 90, gradient, hessian)


def _regress_out(products: np.ndarray, row: int, padding: np.ndarray | float) -> np.ndarray:
    """The (P, k, k) dot products of k rows, once each has lost its projection on one of them."""
    return products - products[:, :, [row]] * products[:, [row]] / (products[:, row, row] + padding)[:, None, None]
