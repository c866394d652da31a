"""Placing recordings in one map of views, when nothing is known of where they lie."""

from collections.abc import Sequence
from dataclasses import replace
from math import hypot

import numpy as np

from usreg.align.estimation import Estimate
from usreg.tracking.joint import rms_travel
from usreg.tracking.reference import Glance, Reference
from usreg.tracking.sound import straightening
from usreg.tracking.views import Placement, View, ViewMap
from usreg.trust.rules import MOST_ERROR
from usreg.trust.volumes import Heartbeat, Loop, Mapped

THOROUGH_SEARCHES = 3
"""For each recording, before it is left out."""
OFF_PACE = 0.5
"""How much better, over the range of its scores, a frame must fit to be chosen half a beat from where it is due."""

Pair = tuple[int, int]
"""A recording that is placed, and one that is not."""


class Placer:
    """The map grows from the first recording. Every pair gets a quick search before any gets a thorough one."""

    def __init__(self, recordings: Sequence[Reference]) -> None:
        self._recordings, self._map = recordings, ViewMap(recordings[0])
        self._placements: dict[int, Placement | None] = {0: None}
        """By recording, in the order of the map's views."""
        self._glances: dict[Pair, Glance] = {}
        self._thorough: list[Pair] = []
        self._found: dict[int, Estimate] = {}
        """By recording: the search that placed it, or else its best one."""
        while pair := self._next_pair():
            self._try(pair)
        self.estimates = self._estimates()
        """Of each recording against the first. The first is judged against itself, which checks its steadiness."""

    def _estimates(self) -> list[Estimate]:
        first, found = self._recordings[0], dict(self._found)
        found[0] = Estimate(np.eye(4), first.follow(first.scans[first.typical], np.eye(4)).evidence)
        for view, (number, placement) in enumerate(self._placements.items()):
            if placement is not None:  # its link's error is a part of the view's, and is not counted again
                evidence, poses = replace(found[number].evidence, limit_mm=self._map.limit_mm), self._map.poses
                # Near the limit, nearly all of it is the allowance for sound. That is a bound, and needs no margin.
                solved_mm = MOST_ERROR * self._map.error_mm(view, over_reference=False)
                mapped = Mapped(hypot(solved_mm, found[number].fit.deformation_mm), 0, 0, poses.most_sound)
                found[number] = Estimate(poses.to_reference[view], evidence.adding(mapped, *self._steadiness(number)))
        return [found[number] for number in range(len(self._recordings))]

    def straightenings(self) -> dict[int, np.ndarray]:
        """For each placed recording: what undoes its bend by the speed of sound, so that all line up at their poses."""
        views = zip(self._placements, self._map.views, strict=True)
        return {number: straightening(view.outline, self._map.poses.sound) for number, view in views}

    def like_phases(self) -> dict[int, list[int]]:
        """For each placed recording, its frame in each frame of the mosaic.

        The first recording sets the phases or, if some are single volumes, the first of those. They are handed on
        from view to view, over the most precise links.
        """
        numbers, estimates = list(self._placements), self.estimates
        single = [n for n in sorted(numbers) if len(self._recordings[n].scans) == 1 and estimates[n].verdict.trusted]
        clock = single[0] if single else 0
        frames = {n: [0] for n in single} | {clock: list(range(len(self._recordings[clock].scans)))}
        links = sorted(
            (rms_travel(link.covariance, self._map.views[view].outline.points), *ends)
            for number, placement in self._placements.items()
            for view, link in (placement.links.items() if placement else [])
            for ends in ((number, numbers[view]), (numbers[view], number))
        )
        while step := next(((known, new) for _, known, new in links if known in frames and new not in frames), None):
            known, new = step
            pose = np.linalg.solve(estimates[new].moving_to_fixed, estimates[known].moving_to_fixed)
            scans = [self._recordings[known].scans[frame] for frame in frames[known]]
            frames[new] = _in_step(np.array([self._recordings[new].likeness(scan, pose) for scan in scans]))
        return frames

    def _next_pair(self) -> Pair | None:
        waiting = [n for n in range(len(self._recordings)) if n not in self._placements]
        pairs = [(placed, new) for placed in self._placements for new in waiting]
        if unseen := [pair for pair in pairs if pair not in self._glances]:
            return unseen[0]
        tried = [new for _, new in self._thorough]
        pairs = [pair for pair in pairs if pair not in self._thorough and tried.count(pair[1]) < THOROUGH_SEARCHES]
        return max(pairs, key=lambda pair: _odds(self._glances[pair].found), default=None)

    def _try(self, pair: Pair) -> None:
        placed, new = (self._recordings[number] for number in pair)
        swapped = len(placed.scans) == 1 < len(new.scans)  # a volume is found in a heartbeat, at its phase
        fixed, moving = (new, placed) if swapped else (placed, new)
        scan = moving.scans[moving.typical]
        if pair in self._glances:
            self._thorough.append(pair)
            found = fixed.confirm(self._glances[pair], scan, np.eye(4))
        else:
            self._glances[pair] = fixed.glance(scan, np.eye(4))
            if not ((found := self._glances[pair].found).is_sure and found.verdict.trusted):
                return
        view = list(self._placements).index(pair[0])
        to_view = np.linalg.inv(found.moving_to_fixed) if swapped else found.moving_to_fixed
        guess = self._map.poses.to_reference[view] @ to_view
        found = Estimate(to_view, found.evidence).adding(*self._steadiness(pair[1]))
        if found.verdict.trusted:
            if placement := self._map.place(View(new, range(len(new.scans))), view, to_view):
                self._map.add(placement)
                self._placements[pair[1]], self._found[pair[1]] = placement, found
                return
            found = found.adding(Loop(1, len(moving.scans), 0))  # a closer look does not bear that search out
        if pair[1] not in self._found or _odds(found) > _odds(self._found[pair[1]]):
            self._found[pair[1]] = Estimate(guess, found.evidence)

    def _steadiness(self, number: int) -> list[Heartbeat]:
        steadiness = self._recordings[number].steadiness
        return [] if steadiness is None else [Heartbeat(0, steadiness.drift_mm)]


def _odds(found: Estimate) -> float:
    return float(np.nan_to_num(found.fit.odds, nan=-np.inf))


def _in_step(likeness: np.ndarray) -> list[int]:
    """(frames of one beat, frames of another) -> for each of the first, the one of the second at the same phase.

    A heart passes each shape twice a beat, so of frames that fit alike, the one that keeps an even pace is taken.
    """
    count, others = likeness.shape
    likeness = likeness / (np.ptp(likeness, axis=1).mean() + 1e-9)
    due = np.arange(others)[:, None, None] / others + np.arange(count)[:, None] / count
    scores = likeness - 2 * OFF_PACE * abs((np.arange(others) / others - due + 0.5) % 1 - 0.5)
    return scores[scores.max(2).sum(1).argmax()].argmax(1).tolist()
