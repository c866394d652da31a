"""A map of views: heartbeats or volumes, each with a pose against the reference. Tracking and mosaics share it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import hypot
from typing import NamedTuple

import numpy as np

from usreg.align.estimation import Estimate
from usreg.compute.threads import shared_out
from usreg.tracking.frames import frame_at
from usreg.tracking.joint import JointPoses, Link, noise, rms_travel
from usreg.tracking.outlines import Outline, Outlines
from usreg.tracking.overlap import measure
from usreg.tracking.reference import Reference
from usreg.trust.volumes import BEND, Mapped

LEAST_SHARED = 0.2
"""Views that share less are not registered to each other."""
MOST_LINKS = 6
FARTHEST_LINK = 1.0
SHARED_ERROR = 0.15
"""Shares of the limit. All links of one view share its artefacts, so their number does not lessen this error."""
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
    is_draft: bool = False
    """It was learned from few frames, which were found at the edge of another view."""
    failing: float = 0.0
    """The share of recent frames that it should have held, and that only another view did."""

    @property
    def outline(self) -> Outline:
        return self.reference.outline


class Placement(NamedTuple):
    """What a new view would make of the map."""

    poses: JointPoses
    view: View
    links: Mapping[int, Link]
    """By view."""


class ViewMap:
    """The first view is the reference. Errors are those over its sector, or over a view's own if that is larger."""

    def __init__(self, reference: Reference) -> None:
        self.views = [View(reference, range(len(reference.scans)))]
        self.limit_mm = reference.scans[0].limit_mm
        self.sector = self.views[0].outline.points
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
        travel_mm = float(np.linalg.norm(pose @ centre - self._centres[number]))
        mapped = Mapped(self.error_mm(number, over_reference), leverage, travel_mm, self.poses.most_sound)
        # It comes first: a wrong phase shifts the pose without turning it, so that error has no leverage.
        return Estimate(pose, replace(evidence, limit_mm=self.limit_mm, further=(mapped, *evidence.further)))

    def place(self, view: View, near: int, to_near: np.ndarray, most: int = MOST_LINKS) -> Placement | None:
        """Link a new view to the one in which it was found, and to `most` that it overlaps. None if it does not fit."""
        guess, points = self.poses.to_reference[near] @ to_near, view.outline.points
        shares = self._outlines.hold(guess @ points).mean(1) / np.minimum(self._cubic_mm / view.reference.cubic_mm, 1)
        shares[[other.reference.is_part for other in self.views]] = 0  # it would only repeat its whole view's link
        others = [n for n in (-shares).argsort(kind="stable")[:most].tolist() if shares[n] >= LEAST_SHARED]
        numbers = list(dict.fromkeys([near, *others]))
        measured = shared_out(
            lambda n: self._link(view, n, self.to_view(n, guess)), numbers, view.reference.ready().estimator.device
        )
        links = {number: link for number, link in zip(numbers, measured, strict=True) if link is not None}
        if not links:
            return None
        poses = self.poses.adding(links)
        error_mm = max(view.own_error_mm, *(poses.miss_mm(*item, points) for item in links.items()))
        if any(one.outline.probe is None for one in (view, *(self.views[number] for number in links))):
            travel_mm = np.linalg.norm(guess @ view.reference.scans[0].centre - self._centres[0])
            error_mm = hypot(error_mm, BEND * poses.most_sound * travel_mm)  # without an apex, no bend is known
        return Placement(poses, replace(view, own_error_mm=hypot(error_mm, SHARED_ERROR * self.limit_mm)), links)

    def _link(self, view: View, number: int, start: np.ndarray) -> Link | None:
        """One that ends far from its start contradicts the trusted pose behind that, and is not used."""
        other, scan = self.views[number], view.reference.scans[0]
        probes = other.outline.probe, view.outline.probe
        link = measure(other.reference.frames, view.reference.frames, start, *probes)
        return link if link and scan.gap_mm(link.as_drawn, start) < FARTHEST_LINK * self.limit_mm else None

    def error_mm(self, number: int, over_reference: bool) -> float:
        return float((self._error_mm if over_reference else self._own_error_mm)[number])

    def would_err_mm(self, placement: Placement) -> float:
        return max(self._errors(placement.poses, len(self.views), placement.view))

    def add(self, placement: Placement) -> None:
        self.views.append(placement.view)
        self._solved(placement.poses)

    def add_part(self, number: int, part: Reference) -> None:
        """Of a view, in its coordinates. It shares that view's pose and uncertainty."""
        self.views.append(replace(self.views[number], reference=part, is_draft=False))
        self._solved(self.poses.adding({number: Link(np.eye(4), np.zeros((6, 6)))}))

    def drop(self, number: int) -> None:
        del self.views[number]
        self._solved(self.poses.without(number))

    def _solved(self, poses: JointPoses) -> None:
        self.poses, self._to_view = poses, np.linalg.inv(poses.to_reference)
        self._outlines = Outlines([view.outline for view in self.views], poses.to_reference)
        self._cubic_mm = np.array([view.reference.cubic_mm for view in self.views])
        self._centres = [
            pose @ view.reference.scans[0].centre for pose, view in zip(poses.to_reference, self.views, strict=True)
        ]
        errors = np.array([self._errors(poses, number, view) for number, view in enumerate(self.views)])
        self._own_error_mm, self._error_mm = errors[:, 0], errors.max(1)
        sectors = (pose @ view.outline.points for pose, view in zip(poses.to_reference, self.views, strict=True))
        self._leverage = np.array([max(rms_travel(noise(points, 1), self.sector), 1) for points in sectors])

    def _errors(self, poses: JointPoses, number: int, view: View) -> list[float]:
        """Over the view's own sector, and over the reference's."""
        sectors = poses.to_reference[number] @ view.outline.points, self.sector
        return [hypot(poses.error_mm(number, points), view.own_error_mm) for points in sectors]
