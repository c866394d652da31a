"""The probe's course through a run of 2D images, by a Kalman filter.

A plane's fit errs anew with each beat and phase, mostly out of its plane, while breathing and a resting hand move the
probe smoothly. Images carry no time, so the heartbeat is the clock.
"""

import numpy as np

from usreg.tracking.joint import from_twist, mean_gap_mm, rms_travel, to_twist

SWERVE = np.diag([np.radians(0.08) ** 2] * 3 + [0.15**2] * 3)
"""The variance by which the probe's step changes in one tick, as in breathing."""
SLOWING = 0.9
"""The share of its speed that the probe keeps for a tick."""
TICK = 0.3
"""Of about 0.2 s, as the share by which the contraction changes on average. A fit's errors last about as long."""
FADING = 0.8
"""The share of a lag that still counts a tick later."""
SHORTEST_STEP, RECENT_IMAGES = 0.12, 12
MOVED_MM, LASTING_TICKS = 1.2, 3.0
"""A wrong phase pulls a fit off the course for a tick or two. If fits stay this far off, the operator has moved."""


class Course:
    """Poses are those of the probe, and twists are in its own frame. `tissue` is that of the image's `Fan`."""

    def __init__(self, pose: np.ndarray, noise: np.ndarray, share: float | None, tissue: np.ndarray) -> None:
        self.pose, self._tissue = pose, tissue
        self.lag_mm = 0.0
        """How far the fits lie from the course. It fades slowly, since a wrong phase draws the course along."""
        self._step, self._lasting = np.zeros(6), np.zeros(6)
        """From one image to the next, and the mean twist from the course to the recent fits."""
        self._covariance = np.kron(np.diag([1, 0]), noise) + np.kron(np.diag([0, 9]), SWERVE)
        self._share, self._ticks, self.images = share, 1.0, 1
        """The last image's share of the contraction, and the ticks from one image to the next."""

    @property
    def spread_mm(self) -> float:
        return rms_travel(self._covariance[:6, :6], self._tissue)

    def extend(self, fitted: np.ndarray, noise: np.ndarray, share: float | None) -> None:
        """By the next image's fit, with its (6, 6) covariance. Without a heartbeat there is no `share`."""
        self.images = min(self.images + 1, RECENT_IMAGES)
        if share is not None and self._share is not None:
            self._ticks += (abs(share - self._share) / TICK - self._ticks) / self.images
        self._share, ticks = share, max(self._ticks, SHORTEST_STEP)

        onward = np.kron([[1, 1], [0, SLOWING**ticks]], np.eye(6))
        covariance = onward @ self._covariance @ onward.T + ticks**3 * np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], SWERVE)
        expected = self.pose @ from_twist(self._step)
        surprise = to_twist(np.linalg.solve(expected, fitted))
        self._lasting += (surprise - self._lasting) * min(ticks / LASTING_TICKS, 1)
        moved = np.outer(self._lasting, self._lasting)
        beyond = max(rms_travel(moved, self._tissue) / MOVED_MM - 1, 0)
        covariance += beyond * np.kron(np.diag([1, ticks**2 / 10]), moved)

        gain = np.linalg.solve(covariance[:6, :6] + noise / min(ticks, 1), covariance[:6]).T
        change, self._covariance = gain @ surprise, covariance - gain @ covariance[:6]
        self.pose, self._step = expected @ from_twist(change[:6]), SLOWING**ticks * self._step + change[6:]
        doubted = expected if beyond else self.pose  # a course that was moved onto the fit is no check of it
        self.lag_mm = max(mean_gap_mm(doubted, fitted, self._tissue), FADING**ticks * self.lag_mm)
