"""The work that the child does. This file needs torch and never imports Slicer."""

from collections.abc import Callable
from typing import Any

import numpy as np

import usreg
from usreg.simulation import probe_movement


def example() -> dict[str, Any]:
    """A simulated probe movement, and a CT in a frame of its own with its esophagus and its fusion."""
    pair = probe_movement()
    cos, sin = np.cos(np.radians(35)), np.sin(np.radians(35))
    fusion = np.array([[cos, -sin, 0, 40], [sin, cos, 0, -25], [0, 0, 1, 120], [0, 0, 0, 1]])
    past_the_probe = np.array([[4, -40, -5, 1], [2, 0, -2, 1], [3, 40, -6, 1]])
    return {
        "fixed": pair.fixed,
        "moving": pair.moving,
        "movingToFixed": pair.moving_to_fixed,
        "ct": pair.ct().moved(np.linalg.inv(fusion)),
        "fusion": fusion,
        "esophagus": np.linalg.solve(fusion, past_the_probe.T)[:3].T,
    }


class Tracking:
    """The tracker, which lives from one job to the next."""

    tracker: usreg.Tracker | None = None

    def start(self, **arguments: Any) -> None:
        self.stop()
        self.tracker = usreg.Tracker(**arguments)

    def update(self, volume: usreg.Volume) -> usreg.Registration:
        if not self.tracker:
            raise RuntimeError("tracking has not been started")
        return self.tracker.update(volume)

    def stop(self) -> None:
        self.tracker = None


_tracking = Tracking()
JOBS: dict[str, Callable[..., Any]] = {
    "register": usreg.register,
    "locate": usreg.locate,
    "preprocess": usreg.preprocess,
    "example": example,
    "startTracking": _tracking.start,
    "track": _tracking.update,
    "stopTracking": _tracking.stop,
}


def run(job: str, arguments: dict[str, Any]) -> Any:
    return JOBS[job](**arguments)
