"""Following live volumes through a map of views, and growing the map."""

from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from usreg.align.estimation import Estimate
from usreg.scan.sector import Survey, survey
from usreg.scan.working_grid import Scan
from usreg.tracking.learning import FirstBeat, shows_the_heart
from usreg.tracking.new_view import NewView
from usreg.tracking.outlines import Outline
from usreg.tracking.path import Path
from usreg.tracking.reference import Reference
from usreg.tracking.steadiness import largest_sway
from usreg.tracking.stepping_stones import SteppingStones
from usreg.tracking.views import View, ViewMap
from usreg.tracking.zoom import zoomed
from usreg.trust.rules import MOST_ERROR
from usreg.trust.volumes import Mirror, OffPhase, OtherView
from usreg.volume import Volume

MOST_VIEWS = 24
"""Then a new view replaces the one that was used longest ago, or first a zoomed part, which can be cut again."""
SEARCHED_VIEWS = 6
"""By one frame. The others have their turn in the frames that follow."""
NEW_BELOW = 0.72
"""The probe is in a new view if no view shows this share of its sector."""
STALE, FAILING_FRAMES = 0.4, 12
"""A view that fails this share of recent frames which another holds, as when a catheter has moved, is replaced."""
HOLDS_A_ZOOM = 0.85
SECOND_SHARE = 0.4
"""The next best view is asked only if it shows this share of the sector."""


class _Setup(NamedTuple):
    """The sector stays where it was for as long as tracking holds."""

    geometry: object
    sector: Survey
    outline: Outline


class VolumeFollower:
    def __init__(self, reference: Reference) -> None:
        self.map = ViewMap(reference)
        self.learning = False
        self._device, self._masked = reference.estimator.device, reference.scans[0].mask is not None
        self._first_beat = FirstBeat(reference) if len(reference.scans) == 1 else None
        self._new_view, self._stones = NewView(reference), SteppingStones(self.map)
        self._by_use = list(self.map.views)
        """The one that was used last comes last."""
        self._seen, self._searched, self._path = 0, 0, Path(self.map)
        self._setup: _Setup | None = None
        self._mirror: tuple[object, list[Mirror]] | None = None
        """The geometry of the last volume that was checked against its mirror image, and what that showed."""

    @property
    def knows_the_beat(self) -> bool:
        return self._first_beat is None

    def locate(self, volume: Volume, guess: np.ndarray) -> tuple[Scan, Estimate, Outline | None]:
        """The estimate against the reference, and the sector's outline if the next frame can start from its pose."""
        self._seen += 1
        geometry = volume.voxels.shape, volume.voxels.dtype, volume.voxel_to_world.tobytes()
        setup = self._setup if self._setup and self._setup.geometry == geometry else _survey(volume, geometry)
        mirror = self._mirror[1] if self._mirror and self._mirror[0] == geometry else []
        scan = Scan(volume, setup.sector).on(self._device)
        shares = self.map.shares(guess @ setup.outline.points, scan.sector.cubic_mm)
        number, found = self._follow(scan, guess, shares, mirror)
        if not self._is_near(found):
            setup = _survey(volume, geometry)
            scan = replace(scan, sector=setup.sector)
            number, found = self._search(scan, setup.outline, guess, shares)
            shares = self.map.shares(found.moving_to_fixed @ setup.outline.points, scan.sector.cubic_mm)
        is_new = self.knows_the_beat and shares.max() < NEW_BELOW and not self._masked
        if is_new and found.is_near and self._zoom_in(setup.outline, found.moving_to_fixed):
            shares = self.map.shares(found.moving_to_fixed @ setup.outline.points, scan.sector.cubic_mm)
            is_new, (number, found) = False, self._follow(scan, found.moving_to_fixed, shares, found.mirror)

        self._path.extend(found)
        self._setup, outline = (setup, setup.outline) if self._is_near(found) else (None, None)
        if found.verdict.trusted:
            self._by_use.sort(key=lambda view: view is self.map.views[number])
            self._mirror = (geometry, found.mirror) if found.mirror else self._mirror
        if self._first_beat is not None:
            return scan, self._against_one_volume(self._first_beat, scan, found), outline
        self._stones.offer(scan, found, setup.outline)
        due = self.map.views[self.map.ranked(shares)[0]]
        is_whole = due is not self.map.views[0] and not due.reference.is_part
        is_stale, is_redone = is_whole and due.failing > STALE, is_whole and due.is_draft and not is_new
        self.learning = (is_new or is_stale) and found.verdict.trusted
        if (is_new or is_stale or is_redone) and found.is_near:
            view = self._new_view.offer(self._seen, scan, found, is_draft=is_new or is_stale)
            if view is not None and self._add(view, number) and (is_stale or is_redone):
                self._drop(due)
        return scan, found, outline

    def _is_near(self, found: Estimate) -> bool:
        return found.is_near or (self._first_beat is not None and self._first_beat.expects(found))

    def _follow(self, scan: Scan, guess: np.ndarray, shares: np.ndarray, mirror: list[Mirror]) -> tuple[int, Estimate]:
        """Refine the guess in the best view and, if that is not trusted, in the next best.

        A draft still shows the shadow of a catheter that has since moved. So the next best checks it, if it can.
        """
        first, *others = self.map.ranked(shares)
        view, tried = self.map.views[first], {first: self._found_in(first, scan, guess, mirror)}
        if (
            others
            and shares[second := others[0]] > SECOND_SHARE
            and (view.is_draft or not tried[first].verdict.trusted)
        ):
            tried[second] = self._found_in(second, scan, guess, mirror)
            if view.is_draft and tried[second].is_near:
                gap_mm = scan.gap_mm(tried[first].moving_to_fixed, tried[second].moving_to_fixed)
                tried[first] = tried[first].adding(OtherView(gap_mm))
        for number, found in tried.items():
            if found.verdict.trusted:
                view.failing += ((number != first) - view.failing) / FAILING_FRAMES
                return number, found
        return next((item for item in tried.items() if self._is_near(item[1])), (first, tried[first]))

    def _found_in(self, number: int, scan: Scan, guess: np.ndarray, mirror: list[Mirror]) -> Estimate:
        near = self.map.views[number].reference.follow(scan, self.map.to_view(number, guess))
        return self._path.settle(self.map.through(number, near.adding(*mirror), scan.centre))

    def _search(self, scan: Scan, outline: Outline, guess: np.ndarray, shares: np.ndarray) -> tuple[int, Estimate]:
        """A quick search of each view, the nearest first, and a thorough one of the most promising."""
        first, *others = self.map.ranked(shares)
        if len(others) >= SEARCHED_VIEWS:
            others = np.roll(sorted(others), -self._searched)[: SEARCHED_VIEWS - 1].tolist()
            self._searched += len(others)
        glances = {}
        for number in first, *others:
            glances[number] = self.map.views[number].reference.glance(scan, self.map.to_view(number, guess))
            if glances[number].found.is_sure:
                break
        number = max(glances, key=lambda number: np.nan_to_num(glances[number].found.fit.odds, nan=-np.inf))
        reference = self.map.views[number].reference
        found = reference.confirm(glances[number], scan, self.map.to_view(number, guess))
        found = self.map.through(number, found, scan.centre)
        shares = self.map.shares(found.moving_to_fixed @ outline.points, scan.sector.cubic_mm)
        if found.fit.odds > 0 and self.map.ranked(shares)[0] != number:  # it was seen at the edge of a neighbour
            better, closer = self._follow(scan, found.moving_to_fixed, shares, found.mirror)
            if closer.verdict.trusted:
                return better, closer
        return number, self._path.settle(found)

    def _against_one_volume(self, first_beat: FirstBeat, scan: Scan, found: Estimate) -> Estimate:
        self.learning = shows_the_heart(found)
        if (view := first_beat.offer(scan, found)) and self._add(view, 0):
            self._first_beat, self._new_view = None, NewView(view.reference)
            self._drop(self.map.views[0])
            self._path = Path(self.map)
        swing_mm = largest_sway(scan) * found.fit.deformation * found.fit.spacing_mm
        return found.adding(OffPhase(swing_mm))

    def _add(self, view: View, near: int) -> bool:
        """A learned view is in the reference's coordinates."""
        with nullcontext() if view.is_draft else self._stones.laid(view):
            placement = self.map.place(view, near, self.map.to_view(near, np.eye(4)))
            if placement is None or self.map.would_err_mm(placement) > MOST_ERROR * self.map.limit_mm:
                return False
            self.map.add(placement)
        self._make_room()
        return True

    def _zoom_in(self, outline: Outline, pose: np.ndarray) -> bool:
        """Cut a view for a zoomed sector out of one that holds it, if there is one."""
        shares = self.map.shares(pose @ outline.points)
        if shares[number := self.map.ranked(shares)[0]] < HOLDS_A_ZOOM:
            return False
        self.map.add_part(number, zoomed(self.map.views[number].reference, outline, self.map.to_view(number, pose)))
        self._make_room()
        return True

    def _make_room(self) -> None:
        self._by_use.append(self.map.views[-1])
        if len(self.map.views) > MOST_VIEWS:
            old = [view for view in self._by_use[:-1] if view is not self.map.views[0]]
            self._drop(max(old, key=lambda view: view.reference.is_part))

    def _drop(self, view: View) -> None:
        if view in self._by_use:  # it may have just made room
            self._by_use.remove(view)
            self.map.drop(self.map.views.index(view))


def _survey(volume: Volume, geometry: object) -> _Setup:
    scan = Scan(volume, survey(volume))
    return _Setup(geometry, scan.sector, Outline.of(scan))
