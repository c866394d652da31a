"""Volumes from the probe's way to a new view, which tie that view to the map.

Two views 50° apart share a sliver, which holds the far side of either loosely. A volume from halfway shares half of
each. Such volumes join the map while the view is placed, and what their links taught stays when they are dropped.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from usreg.align.estimation import Estimate
from usreg.scan.working_grid import Scan
from usreg.tracking.learning import Kept
from usreg.tracking.outlines import Outline, Outlines
from usreg.tracking.reference import Reference
from usreg.tracking.views import View, ViewMap

MOST_KEPT, MOST_USED = 12, 3
"""The links of more would share so many of their flaws that the map would be surer than it is right."""
APART = 3.0
"""The middles of two lie so many times the limit apart."""
LEAST_SHARED, MOST_SHARED = 0.4, 0.85
"""Of a volume, with the new view and with a known one."""


class SteppingStones:
    def __init__(self, views: ViewMap) -> None:
        self._map = views
        self._kept: deque[tuple[Kept, np.ndarray]] = deque(maxlen=MOST_KEPT)
        """Each with (4, n) points of its sector in the reference's frame."""
        self._middle = views.views[0].reference.scans[0].centre

    def offer(self, scan: Scan, found: Estimate, outline: Outline) -> None:
        middle = found.moving_to_fixed @ scan.centre
        if found.verdict.trusted and np.linalg.norm(middle - self._middle) > APART * self._map.limit_mm:
            self._kept.append((Kept.of(scan, found), found.moving_to_fixed @ outline.points))
            self._middle = middle

    @contextmanager
    def laid(self, view: View) -> Iterator[None]:
        """Those that lie best between the map and a view in the reference's coordinates. Each serves once."""
        count, new = len(self._map.views), Outlines([view.outline], np.eye(4)[None])
        is_firm = np.array([not (known.is_draft or known.reference.is_part) for known in self._map.views])
        between = []
        for place, (_, points) in enumerate(self._kept):
            shares, own = self._map.shares(points) * is_firm, new.hold(points).mean()
            if min(shares.max(), own) > LEAST_SHARED and own < MOST_SHARED:
                between.append((-min(shares.max(), own), place, int(shares.argmax())))
        for _, place, number in sorted(sorted(between)[:MOST_USED], key=lambda stone: -stone[1]):
            kept = self._kept[place][0]
            del self._kept[place]
            stone = View(Reference([kept.scan], view.reference.estimator), [0])
            if placement := self._map.place(stone, number, self._map.to_view(number, kept.found.moving_to_fixed), 0):
                self._map.add(placement)
        stones = self._map.views[count:]
        try:
            yield
        finally:
            for stone in stones:
                self._map.drop(self._map.views.index(stone))
