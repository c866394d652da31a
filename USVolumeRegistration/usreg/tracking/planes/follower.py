"""Following 2D and biplane images through the map.

No header gives a plane's angle. But the probe stays where it was when the operator changes mode or turns the plane, so
a search needs to try only the angles about the beam.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from usreg.align.estimation import Estimate
from usreg.tracking.joint import mean_gap_mm
from usreg.tracking.planes.course import Course
from usreg.tracking.planes.fit import Fitted, PlanePose, best_angles, fit, turned
from usreg.tracking.planes.images import Fan, Plane
from usreg.tracking.views import ViewMap
from usreg.trust.evidence import Evidence
from usreg.trust.planes import PlaneFit
from usreg.trust.volumes import Heartbeat, Rivals
from usreg.volume import Volume

SPACING = 0.8
"""Of an image's grid, in working voxels of the reference."""
CANDIDATES = 3
FOLLOWING_STEPS, SEARCHING_STEPS = 5, 7
RIVAL = 2.0
"""A pose is another one if it lies so many times the limit away."""


class _Found(NamedTuple):
    estimate: Estimate
    """Of the first image, against the reference."""
    pose: PlanePose
    """Against the reference."""
    fitted: Fitted
    share: float | None
    """Of the contraction."""

    @property
    def is_near(self) -> bool:
        return self.estimate.verdict.reason_code in ("trusted", "loose-fit")


class PlaneFollower:
    def __init__(self, views: ViewMap) -> None:
        self._map, first = views, views.views[0].reference
        self._spacing_mm, self._device = SPACING * first.layout.spacing_mm, first.estimator.device
        self._fans: dict[object, Fan] = {}
        """By the geometry of their images, for as long as tracking holds."""
        self._angles: tuple[float, ...] = ()
        """Of the planes that were last followed, or none."""
        self._course: Course | None = None
        """Since the last search. Another fan has another apex, and starts a course too."""
        self._searches = 0

    def locate(self, images: Sequence[Volume], probe: np.ndarray) -> tuple[np.ndarray, Estimate, np.ndarray | None]:
        """`probe` is its last pose against the reference, with the plane at its last angle if there was one.

        Gives the middle of the first image's sector, its estimate, and the probe's new pose if that is near.
        """
        keys = [(n, image.voxels.shape, image.voxel_to_world.tobytes()) for n, image in enumerate(images)]
        fans = [
            self._fans.get(key) or Fan.of(image, self._spacing_mm, self._device)
            for key, image in zip(keys, images, strict=True)
        ]
        course, self._fans, self._course = self._course if keys[0] in self._fans else None, {}, None
        planes = [Plane.of(image, fan) for image, fan in zip(images, fans, strict=True)]
        found = None
        if angles := self._angles[: len(planes)]:
            found = self._fit(planes[: len(angles)], PlanePose(probe, angles), FOLLOWING_STEPS)
        if found is None or not found.is_near:
            found, course = self._search(planes[0], probe), None
        if len(found.pose.angles) < len(planes):
            found = self._with_second(planes, found)
        centre = np.linalg.solve(fans[0].to_probe, fans[0].tissue.mean(1))
        if not found.is_near:
            return centre, found.estimate, None
        self._fans, self._angles = dict(zip(keys, fans, strict=True)), found.pose.angles
        return centre, self._on_course(found, course, fans[0]), found.pose.probe

    def forget(self) -> None:
        """A volume has been found since the last plane."""
        self._angles, self._course = (), None

    def _on_course(self, found: _Found, course: Course | None, fan: Fan) -> Estimate:
        """Start a course with a fit, or extend one and take the pose from it."""
        seen = found.pose.probe, found.fitted.covariance, found.share
        self._course = course or Course(*seen, fan.tissue)
        if course is None:
            return found.estimate
        course.extend(*seen)
        estimate = found.estimate.with_fit(spread_mm=course.spread_mm, lag_mm=course.lag_mm, images=course.images)
        return replace(estimate, moving_to_fixed=course.pose @ fan.to_probe)

    def _search(self, plane: Plane, probe: np.ndarray) -> _Found:
        """From where the probe was. If that fails, from where it was in one of the views, which take turns."""
        found = self._at_any_angle(plane, probe)
        if found.is_near:
            return found
        self._searches += 1
        number = self._searches % len(self._map.views)
        if (own := self._map.views[number].outline.probe) is None:
            return found
        elsewhere = self._at_any_angle(plane, self._map.poses.to_reference[number] @ own)
        return elsewhere if elsewhere.is_near else found

    def _at_any_angle(self, plane: Plane, probe: np.ndarray) -> _Found:
        tissue = plane.fan.tissue
        number = self._map.ranked(self._map.shares(probe @ np.hstack([tissue, turned(np.pi / 2) @ tissue])))[0]
        frames = self._map.views[number].reference.frames
        angles = best_angles(plane, frames, self._map.to_view(number, probe), CANDIDATES) or [0.0]
        starts = [PlanePose(probe @ turned(angle)) for angle in angles]
        best, *others = sorted(
            (self._fit([plane], start, SEARCHING_STEPS, number) for start in starts), key=lambda one: -one.fitted.score
        )
        rivals = [
            other.fitted.score
            for other in others
            if mean_gap_mm(other.pose.probe, best.pose.probe, tissue) > RIVAL * self._map.limit_mm
        ]
        lead = 1 - max([0, *rivals]) / max(best.fitted.score, 1)
        return best._replace(estimate=best.estimate.adding(Rivals(lead)))

    def _with_second(self, planes: Sequence[Plane], first: _Found) -> _Found:
        """A second plane that does not fit, as when it is tilted, is left out."""
        probe = first.pose.probe
        number = self._map.ranked(self._map.shares(probe @ planes[0].fan.tissue))[0]
        frames = self._map.views[number].reference.frames
        angle = [*best_angles(planes[1], frames, self._map.to_view(number, probe), 1), np.pi / 2][0]
        both = self._fit(planes, PlanePose(probe, (0.0, angle)), SEARCHING_STEPS)
        rivals = [finding for finding in first.estimate.evidence.further if isinstance(finding, Rivals)]
        both = both._replace(estimate=both.estimate.adding(*rivals))
        return both if both.estimate.verdict.trusted or (both.is_near and not first.is_near) else first

    def _fit(self, planes: Sequence[Plane], start: PlanePose, steps: int, number: int | None = None) -> _Found:
        if number is None:
            points = np.hstack(
                [turned(angle) @ plane.fan.tissue for plane, angle in zip(planes, start.angles, strict=True)]
            )
            number = self._map.ranked(self._map.shares(start.probe @ points))[0]
        view = self._map.views[number]
        frames, steadiness = view.reference.frames, view.reference.steadiness
        fitted = fit(planes, frames, start._replace(probe=self._map.to_view(number, start.probe)), steps)
        evidence = Evidence(PlaneFit(**fitted.measures), self._map.limit_mm).at(frame=frames.numbers[fitted.frame])
        evidence = evidence.adding(Heartbeat(0, steadiness.drift_mm if steadiness else 0))
        centre = planes[0].fan.tissue.mean(1)
        found = self._map.through(number, Estimate(fitted.pose.probe, evidence), centre, over_reference=False)
        pose = fitted.pose._replace(probe=found.moving_to_fixed)
        share = None if view.reference.shares is None else view.reference.share_at(frames.numbers[fitted.frame])
        return _Found(replace(found, moving_to_fixed=pose.probe @ planes[0].fan.to_probe), pose, fitted, share)
