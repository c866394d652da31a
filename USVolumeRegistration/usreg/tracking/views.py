"""A map of views: heartbeats or volumes, each with a pose against the reference. Tracking and mosaics share it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot
from typing import NamedTuple

import numpy as np

from usreg.align.estimation import Estimate
from usreg.scan.inputs import spread_evenly
from usreg.tracking.joint import JointPoses, Link, noise, rms_travel
from usreg.tracking.loops import combine
from usreg.tracking.outlines import Outline, Outlines
from usreg.tracking.reference import Reference, frame_at, with_phase_error_at_most
from usreg.trust.rules import CLEAR_ODDS
from usreg.trust.volumes import Mapped, Mirror

LEAST_SHARED = 0.2
"""Views that share less are not registered to each other."""
MOST_LINKS = 5
LINK_FRAMES = 5
ZOOMED = 0.8
"""A sector is zoomed against a view if it has less than this share of its volume."""
USUAL_ERROR = 0.25
"""Of a frame that lies wholly inside a view, as a share of the limit."""


@dataclass(eq=False)
class View:
    reference: Reference
    phases: Sequence[float]
    """For each of its frames, the frame of the map's first heartbeat that is at the same phase."""
    own_error_mm: float = 0.0
    """How far its frames may lie from where they belong within it."""
    failing: float = 0.0
    """The share of recent frames that it should have held, and that only another view did."""

    @cached_property
    def outline(self) -> Outline:
        return Outline.of(self.reference.scans[self.reference.typical])


class Placement(NamedTuple):
    """What a new view would make of the map."""

    poses: JointPoses
    view: View
    best: Estimate
    """Its most precise link."""
    links: list[Link]


class ViewMap:
    """The first view is the reference. Errors are those over its sector, or over a view's own if that is larger."""

    def __init__(self, reference: Reference) -> None:
        self.views = [View(reference, range(len(reference.scans)))]
        self.limit_mm = reference.scans[0].limit_mm
        self.sector, self._centre = self.views[0].outline.points, reference.scans[0].centre
        self._solved(JointPoses.of_the_reference())

    def shares(self, points: np.ndarray, cubic_mm: float = np.inf) -> np.ndarray:
        """(views,): the share of (4, n) points of the reference's frame that each view shows.

        A view counts for less if it is far wider than a sector of `cubic_mm`, since its grid is then too coarse.
        """
        return self._outlines.hold(points).mean(1) * np.minimum(cubic_mm / self._cubic_mm / ZOOMED, 1) ** 0.5

    def ranked(self, shares: np.ndarray) -> list[int]:
        """The views by the error that each would give an image of which they show these shares, the least first."""
        own = USUAL_ERROR * self.limit_mm * self._leverage / np.maximum(shares, 0.01) ** 1.5
        return np.hypot(own, self._error_mm).argsort(kind="stable").tolist()

    def to_view(self, number: int, to_reference: np.ndarray) -> np.ndarray:
        return self._to_view[number] @ to_reference

    def through(self, number: int, found: Estimate, centre: np.ndarray, over_reference: bool = True) -> Estimate:
        """An estimate against one view, as one against the reference, with the view's own uncertainty.

        `centre` is that of the image, in its own coordinates. A plane cannot speak for what lies far from it, so its
        error is not taken `over_reference`.
        """
        view, evidence = self.views[number], found.evidence
        if evidence.frames.frame is not None:
            evidence = evidence.at(frame=frame_at(view.phases, evidence.frames.frame))
        pose = self.poses.to_reference[number] @ found.moving_to_fixed
        leverage = float(self._leverage[number]) if over_reference else 1.0
        mapped = Mapped(self.error_mm(number), leverage, self.travel_mm(pose @ centre))
        # It comes first: a wrong phase shifts the pose without turning it, so that error has no leverage.
        return Estimate(pose, replace(evidence, limit_mm=self.limit_mm, further=(mapped, *evidence.further)))

    def travel_mm(self, centre: np.ndarray) -> float:
        return float(np.linalg.norm(centre - self._centre))

    def place(
        self, view: View, guess: np.ndarray, basis: Estimate, known: Mapping[int, Estimate] = {}
    ) -> Placement | None:
        """Register a new view, which lies near `guess`, to each that it overlaps. None if no link is trusted.

        `basis` is the trusted estimate that gave the guess. It has ruled out a mirror image. `known` are trusted links
        from a search, by view.
        """
        mirror = basis.mirror or [Mirror(basis.fit.odds - CLEAR_ODDS)]
        shared, links, estimates = self._outlines.hold(guess @ view.outline.points), [], []
        shared[[other.reference.is_part for other in self.views]] = False  # it would only repeat its whole view's link
        for number in sorted({*(-shared.sum(1)).argsort(kind="stable")[:MOST_LINKS].tolist(), *known}):
            overlap = view.outline.points[:, shared[number]]
            smaller = min(self.views[number].reference.cubic_mm / view.reference.cubic_mm, 1)
            found = known.get(number)
            if found is None and shared[number].mean() >= LEAST_SHARED * smaller:
                found = _link(self.views[number].reference, view.reference, self.to_view(number, guess), mirror)
            if found is not None:
                overlap = overlap if overlap.shape[1] >= 6 else view.outline.points
                estimates.append(found)
                # The expected error is that over the whole of the earlier view, and is less where the two overlap.
                reach = rms_travel(noise(found.moving_to_fixed @ overlap, 1), self.views[number].outline.points)
                links.append(
                    Link(number, found.moving_to_fixed, overlap, found.verdict.expected_error_mm / max(reach, 1))
                )
        if not links:
            return None
        poses = self.poses.adding(links)
        miss_mm = max(poses.miss_mm(link) - link.error_mm for link in links)
        best = min(estimates, key=lambda estimate: estimate.verdict.expected_error_mm)
        return Placement(poses, replace(view, own_error_mm=max(view.own_error_mm, miss_mm)), best, links)

    def error_mm(self, number: int) -> float:
        return float(self._error_mm[number])

    def would_err_mm(self, placement: Placement) -> float:
        return self._error(placement.poses, len(self.views), placement.view)

    def add(self, placement: Placement) -> None:
        self.views.append(placement.view)
        self._solved(placement.poses)

    def add_part(self, number: int, part: Reference) -> None:
        """Of a view, in its coordinates. It shares that view's pose and uncertainty."""
        self.views.append(replace(self.views[number], reference=part))
        self._solved(self.poses.adding([Link(number, np.eye(4), self.views[-1].outline.points, 0)]))

    def drop(self, number: int) -> None:
        del self.views[number]
        self._solved(self.poses.without(number))

    def _solved(self, poses: JointPoses) -> None:
        self.poses, self._to_view = poses, np.linalg.inv(poses.to_reference)
        self._outlines = Outlines([view.outline for view in self.views], poses.to_reference)
        self._cubic_mm = np.array([view.reference.cubic_mm for view in self.views])
        self._error_mm = np.array([self._error(poses, number, view) for number, view in enumerate(self.views)])
        sectors = (pose @ view.outline.points for pose, view in zip(poses.to_reference, self.views, strict=True))
        self._leverage = np.array([max(rms_travel(noise(points, 1), self.sector), 1) for points in sectors])

    def _error(self, poses: JointPoses, number: int, view: View) -> float:
        own = poses.to_reference[number] @ view.outline.points
        solved = max(poses.error_mm(number, own), poses.error_mm(number, self.sector))
        return hypot(solved, view.own_error_mm)


def _link(fixed: Reference, moving: Reference, guess: np.ndarray, mirror: Sequence[Mirror]) -> Estimate | None:
    """Frames of one view find their phase in the other, from a pose within a few mm. Half must be trusted."""
    if len(fixed.scans) == 1 < len(moving.scans):
        back = _link(moving, fixed, np.linalg.inv(guess), mirror)
        return back and Estimate(np.linalg.inv(back.moving_to_fixed), back.evidence)
    scans = [moving.scans[n] for n in spread_evenly(len(moving.scans), LINK_FRAMES)]
    near = [found for scan in scans if (found := fixed.follow(scan, guess).adding(*mirror)).is_near]
    if len(near) >= LINK_FRAMES - 1:  # a wrong phase would move each frame's pose another way
        mean = np.mean([found.moving_to_fixed for found in near], 0)
        gaps = np.array([fixed.scans[0].gap_mm(found.moving_to_fixed, mean) for found in near])
        bounds = np.hypot(gaps, gaps.mean()).tolist()
        near = [with_phase_error_at_most(found, bound) for found, bound in zip(near, bounds, strict=True)]
    trusted = [found for found in near if found.verdict.trusted]
    if 2 * len(trusted) < len(scans):
        return None
    joint = combine(trusted, scans[0])
    return joint if joint.verdict.trusted else None
