"""What the probe's recent path says about a frame whose own phase is unclear.

A zoomed or partial view may fit another phase as well, at another pose. But a wrong phase moves the pose by the heart's
swing, which changes through the beat. So where the poses of a whole beat lie on a straight path, none is far off.
"""

from collections import deque

import numpy as np

from usreg.align.estimation import Estimate
from usreg.tracking.reference import phase_error_mm, with_phase_error_at_most
from usreg.tracking.steadiness import ONE_BEAT
from usreg.tracking.views import ViewMap

FEWEST_FRAMES = 6
PARTS, PARTS_SEEN = 5, 4
"""The frames must have been found in so many of the equal parts of a beat."""


class Path:
    """Of the frames in a row that showed the right anatomy."""

    def __init__(self, views: ViewMap) -> None:
        self._map = views
        self._frames: deque[tuple[np.ndarray, int]] = deque(maxlen=ONE_BEAT - 1)
        """The newest first: the inverse of its pose, and its part of the beat."""

    def extend(self, found: Estimate) -> None:
        if found.is_near:
            self._frames.appendleft(self._frame(found))
        else:
            self._frames.clear()

    def settle(self, found: Estimate) -> Estimate:
        """An estimate of the next frame, with no more error for its phase than the path allows."""
        if not found.is_near or phase_error_mm(found) < 0.3 * found.evidence.limit_mm:  # most frames need no fit
            return found
        return with_phase_error_at_most(found, self._stray_mm(found))

    def _frame(self, found: Estimate) -> tuple[np.ndarray, int]:
        phase = (found.evidence.frames.frame or 0) / len(self._map.views[0].phases)
        return np.linalg.inv(found.moving_to_fixed), int(phase * PARTS) % PARTS

    def _stray_mm(self, found: Estimate) -> float:
        """How far this frame, and a usual one, lie from the straight path through the last beat."""
        (poses, parts), sector = zip(self._frame(found), *self._frames, strict=True), self._map.sector
        count = next((n for n in range(FEWEST_FRAMES, len(parts) + 1) if len(set(parts[:n])) >= PARTS_SEEN), None)
        if count is None:
            return np.inf
        places, line = (np.array(poses[:count]) @ sector).reshape(count, -1), np.vander(np.arange(count), 2)
        misses = np.square(places - line @ np.linalg.pinv(line) @ places).sum(1) / sector.shape[1]
        leverage = (line @ np.linalg.pinv(line))[0, 0]  # the line leans towards the frame at its end
        return float(np.sqrt(misses[0] / (1 - leverage) + misses.sum() / (count - 2)))
