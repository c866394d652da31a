"""The poses of many views, solved together over all their overlaps.

Each pose is uncertain by a twist in the reference's frame, and one covariance holds the twists of all views. Adding a
view is then a Kalman update, which gives the least-squares solution over every overlap so far, in whatever order they
came. Dropping a view deletes its rows, and what its overlaps taught about the others stays.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from usreg.compute.motions import nearest_rotation


class Link(NamedTuple):
    """A new view, as registered to an earlier one."""

    view: int
    new_to_view: np.ndarray
    points: np.ndarray
    """(4, n), in the new view's coordinates: where the two overlap."""
    error_mm: float
    """RMS over those points."""


@dataclass(frozen=True)
class JointPoses:
    to_reference: np.ndarray
    """(views, 4, 4)"""
    covariance: np.ndarray
    """(6 views, 6 views)"""

    @classmethod
    def of_the_reference(cls) -> "JointPoses":
        return cls(np.eye(4)[None], np.zeros((6, 6)))

    def adding(self, links: Sequence[Link]) -> "JointPoses":
        """With one more view, the last. Every other pose may move, if the links close a loop."""
        first, *others = sorted(links, key=lambda link: link.error_mm)
        pose, size = self.to_reference[first.view] @ first.new_to_view, len(self.covariance)
        rows = np.r_[:size, 6 * first.view : 6 * first.view + 6]
        covariance = self.covariance[np.ix_(rows, rows)]
        covariance[size:, size:] += noise(pose @ first.points, first.error_mm)
        twists = np.zeros(size + 6)
        for link in others:
            difference = np.zeros((6, size + 6))
            difference[:, size:], difference[:, 6 * link.view : 6 * link.view + 6] = np.eye(6), -np.eye(6)
            seen = _to_twist(self.to_reference[link.view] @ link.new_to_view @ np.linalg.inv(pose))
            spread = difference @ covariance @ difference.T + noise(pose @ link.points, link.error_mm)
            gain = np.linalg.solve(spread, difference @ covariance).T
            twists += gain @ (seen - difference @ twists)
            covariance -= gain @ (difference @ covariance)
        moves = np.array([from_twist(twist) for twist in twists.reshape(-1, 6)])
        return JointPoses(moves @ np.concatenate([self.to_reference, pose[None]]), covariance)

    def without(self, view: int) -> "JointPoses":
        rows = np.flatnonzero(np.arange(len(self.covariance)) // 6 != view)
        return JointPoses(np.delete(self.to_reference, view, 0), self.covariance[np.ix_(rows, rows)])

    def error_mm(self, view: int, points: np.ndarray) -> float:
        """How uncertain the view's pose is: RMS over (4, n) points of the reference's frame."""
        own = slice(6 * view, 6 * view + 6)
        return rms_travel(self.covariance[own, own], points)

    def miss_mm(self, link: Link) -> float:
        """How far the solution is from what a link of the last view says: RMS over the overlap."""
        misses = (self.to_reference[link.view] @ link.new_to_view - self.to_reference[-1]) @ link.points
        return float(np.sqrt(np.square(misses).sum(0).mean()))


def noise(points: np.ndarray, error_mm: float) -> np.ndarray:
    """The covariance of a twist that moves (4, n) points by `error_mm`, as much in each of its six directions."""
    return np.linalg.inv(_metric(points) + 1e-6 * np.eye(6)) * max(error_mm, 1e-3) ** 2 / 6


def rms_travel(covariance: np.ndarray, points: np.ndarray) -> float:
    """How far a twist of this covariance moves (4, n) points."""
    return float(np.sqrt(max((covariance * _metric(points)).sum(), 0)))


def from_twist(twist: np.ndarray) -> np.ndarray:
    """A small rotation vector in radians and a shift -> an exactly rigid motion."""
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = nearest_rotation(np.eye(3) + _cross_matrix(twist[:3])), twist[3:]
    return motion


def _to_twist(motion: np.ndarray) -> np.ndarray:
    skew = (motion[:3, :3] - motion[:3, :3].T) / 2
    return np.r_[skew[2, 1], skew[0, 2], skew[1, 0], motion[:3, 3]]


def _metric(points: np.ndarray) -> np.ndarray:
    """(6, 6): the mean squared distance by which a twist moves the points."""
    moments = points @ points.T / points.shape[1]
    mean, inertia = _cross_matrix(moments[:3, 3]), np.trace(moments[:3, :3]) * np.eye(3) - moments[:3, :3]
    return np.block([[inertia, mean], [-mean, np.eye(3)]])


def _cross_matrix(vector: np.ndarray) -> np.ndarray:
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
