"""What the probe's recent path says about a frame whose own phase is unclear.

A zoomed or partial view may fit another phase as well, at another pose. But a wrong phase moves the pose by the heart's
swing, which changes through the beat. So where the poses of a whole beat lie on a straight path, none is far off.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from usreg.align.estimation import Estimate
from usreg.tracking.steadiness import ONE_BEAT
from usreg.tracking.views import ViewMap
from usreg.trust.volumes import Heartbeat

FEWEST_FRAMES = 6
PARTS, PARTS_SEEN = 5, 4
"""The frames must have been found in so many of the equal parts of a beat."""
LINGERING = 0.5
"""A frame starts from the last one's pose, so this share of that one's phase error is the least for it."""


class Path:
    """Of the frames in a row that showed the right anatomy."""

    def __init__(self, views: ViewMap) -> None:
        self._map = views
        self._frames: deque[tuple[np.ndarray, int]] = deque(maxlen=ONE_BEAT - 1)
        """The newest first: the inverse of its pose, and its part of the beat."""
        self._least_mm = 0.0

    def extend(self, found: Estimate) -> None:
        self._least_mm = LINGERING * phase_error_mm(found) if found.is_near else 0.0
        if found.is_near:
            self._frames.appendleft(self._frame(found))
        else:
            self._frames.clear()

    def settle(self, found: Estimate) -> Estimate:
        """An estimate of the next frame, with no more error for its phase than the path allows."""
        error_mm = max(phase_error_mm(found), self._least_mm)
        if not found.is_near or error_mm < 0.3 * found.evidence.limit_mm:  # most frames need no fit
            return found
        return _with_phase_error(found, min(error_mm, self._stray_mm(found)))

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


def phase_error_mm(found: Estimate) -> float:
    return sum(beat.phase_error_mm for beat in found.evidence.further if isinstance(beat, Heartbeat))


def _with_phase_error(found: Estimate, error_mm: float) -> Estimate:
    further = (
        replace(beat, phase_error_mm=error_mm) if isinstance(beat, Heartbeat) else beat
        for beat in found.evidence.further
    )
    return Estimate(found.moving_to_fixed, replace(found.evidence, further=tuple(further)))
