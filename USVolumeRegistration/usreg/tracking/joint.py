"""The poses of many views and the speed of sound, solved together over all their overlaps.

Each pose is uncertain by a twist in the reference's frame, and one covariance holds the speed and the twists of all
views. Adding a view is then a Kalman update, which gives the least-squares solution over every overlap so far, in
whatever order they came. Dropping a view deletes its rows, and what its overlaps taught about the others stays.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from usreg.compute.motions import nearest_rotation

SOUND = 0.02
"""Sound may be faster or slower than a scanner assumes by this share."""
BIAS = 0.013
"""Artefacts that stay with the probe mislead all links alike about that share, by up to this much."""
_FIRST = 2
"""The unknowns are the speed of sound, that bias, and then the twists."""


class Link(NamedTuple):
    """A new view, as registered to an earlier one. Its twists are in the earlier one's coordinates."""

    as_drawn: np.ndarray
    """4x4: from the new view, if sound is as fast as the scanner assumes."""
    covariance: np.ndarray
    """(6, 6), if the speed of sound were known."""
    drift: np.ndarray = np.zeros(6)
    """The twist that the pose needs for each share by which sound is faster."""
    sound: float = 0.0
    """That share, as this overlap shows it."""
    sound_variance: float = 1.0

    def at(self, sound: float) -> np.ndarray:
        return from_twist(sound * self.drift) @ self.as_drawn

    def reversed(self) -> "Link":
        carry = carried(back := np.linalg.inv(self.as_drawn))
        return self._replace(as_drawn=back, covariance=carry @ self.covariance @ carry.T, drift=-carry @ self.drift)


@dataclass(frozen=True)
class JointPoses:
    to_reference: np.ndarray
    """(views, 4, 4)"""
    sound: float
    """The share by which sound is faster than the scanner assumes."""
    covariance: np.ndarray
    """Of all unknowns."""
    bias: float = 0.0

    @classmethod
    def of_the_reference(cls) -> "JointPoses":
        return cls(np.eye(4)[None], 0.0, np.diag([SOUND**2, BIAS**2] + [0] * 6))

    @property
    def most_sound(self) -> float:
        """How far the speed of sound may be from the scanner's, as a share."""
        return max(min(abs(self.sound) + float(self.covariance[0, 0]) ** 0.5, SOUND), abs(self.sound))

    def adding(self, links: Mapping[int, Link]) -> "JointPoses":
        """With one more view, the last, from its links by view. Every other pose may move."""
        size, first = len(self.covariance), next(iter(links))
        pose = self.to_reference[first] @ links[first].at(self.sound)
        rows, noise = self._through(first, links[first])
        grown = np.vstack([np.eye(size), rows])
        covariance, change = grown @ self.covariance @ grown.T, np.zeros(size + 6)
        covariance[size:, size:] += noise

        def observe(rows: np.ndarray, seen: np.ndarray, noise: np.ndarray) -> None:
            gain = np.linalg.solve(rows @ covariance @ rows.T + noise, rows @ covariance).T
            change[:] += gain @ (seen - rows @ change)
            covariance[:] -= gain @ (rows @ covariance)

        for view, link in links.items():
            seen = np.array([link.sound - self.sound - self.bias])
            observe((np.arange(size + 6) < _FIRST)[None] * 1.0, seen, np.array([[link.sound_variance]]))
            if view != first:
                rows, noise = self._through(view, link)
                seen = to_twist(self.to_reference[view] @ link.at(self.sound) @ np.linalg.inv(pose))
                observe(np.hstack([-rows, np.eye(6)]), seen, noise)
        moves = np.array([from_twist(twist) for twist in change[_FIRST:].reshape(-1, 6)])
        poses = moves @ np.concatenate([self.to_reference, pose[None]])
        return JointPoses(poses, self.sound + change[0], covariance, self.bias + change[1])

    def _through(self, view: int, link: Link) -> tuple[np.ndarray, np.ndarray]:
        """The twist of the pose that a link gives: (6, n) from the present unknowns, and the link's own covariance."""
        carry, rows = carried(self.to_reference[view]), np.eye(6, len(self.covariance), _FIRST + 6 * view)
        rows[:, 0] = carry @ link.drift
        return rows, carry @ link.covariance @ carry.T

    def without(self, view: int) -> "JointPoses":
        rows = np.flatnonzero((np.arange(len(self.covariance)) - _FIRST) // 6 != view)
        return replace(
            self, to_reference=np.delete(self.to_reference, view, 0), covariance=self.covariance[np.ix_(rows, rows)]
        )

    def error_mm(self, view: int, points: np.ndarray) -> float:
        """How uncertain the view's pose is: RMS over (4, n) points of the reference's frame."""
        own = slice(_FIRST + 6 * view, _FIRST + 6 * view + 6)
        return rms_travel(self.covariance[own, own], points)

    def miss_mm(self, view: int, link: Link, points: np.ndarray) -> float:
        """How much farther the last view is from what a link says than that may be off: RMS over its (4, n) points."""
        to_view = link.at(self.sound)
        misses = (self.to_reference[view] @ to_view - self.to_reference[-1]) @ points
        return float(np.sqrt(np.square(misses).sum(0).mean())) - rms_travel(link.covariance, to_view @ points)


def carried(motion: np.ndarray) -> np.ndarray:
    """(6, 6): takes a twist into the coordinates to which a motion, which may also scale, leads."""
    turn = nearest_rotation(motion)
    return np.block([[turn, np.zeros((3, 3))], [_cross_matrix(motion[:3, 3]) @ turn, motion[:3, :3]]])


def noise(points: np.ndarray, error_mm: float) -> np.ndarray:
    """The covariance of a twist that moves (4, n) points by `error_mm`, as much in each of its six directions."""
    return np.linalg.inv(_metric(points) + 1e-6 * np.eye(6)) * max(error_mm, 1e-3) ** 2 / 6


def rms_travel(covariance: np.ndarray, points: np.ndarray) -> float:
    """How far a twist of this covariance moves (4, n) points."""
    return float(np.sqrt(max((covariance * _metric(points)).sum(), 0)))


def mean_gap_mm(one: np.ndarray, other: np.ndarray, points: np.ndarray) -> float:
    """Between where two motions put (4, n) points."""
    return float(np.linalg.norm((one - other) @ points, axis=0).mean())


def from_twist(twist: np.ndarray) -> np.ndarray:
    """A small rotation vector in radians and a shift -> an exactly rigid motion."""
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = nearest_rotation(np.eye(3) + _cross_matrix(twist[:3])), twist[3:]
    return motion


def to_twist(motion: np.ndarray) -> np.ndarray:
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
