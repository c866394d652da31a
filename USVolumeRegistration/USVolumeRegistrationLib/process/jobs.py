"""The work that the child does. This file needs torch and never imports Slicer."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

import usreg
from usreg.ct.inputs import as_echo_planes
from usreg.simulation import probe_movement
from usreg.simulation.chest import Chest


def example() -> dict[str, Any]:
    """A simulated probe movement, and a CT of the same heart in a scanner's table coordinates."""
    pair = probe_movement()
    heartToPatient = np.array([[-1, 0, 0, 10], [0, 0, 1, 140], [0, 1, 0, -600], [0, 0, 0, 1.0]])
    return {
        "fixed": pair.fixed,
        "moving": pair.moving,
        "movingToFixed": pair.moving_to_fixed,
        "ct": Chest.procedural(pair.heart).ct.moved(heartToPatient),
        "ctToFixed": np.linalg.inv(heartToPatient @ pair.fixed_to_heart),
    }


def fuse(
    us: list[usreg.Volume],
    secondPlane: list[usreg.Volume] | None = None,
    landmarks: list[np.ndarray] | None = None,
    fallback: np.ndarray | None = None,
    **arguments: Any,
) -> usreg.Registration:
    """`usreg.locate`. If that finds nothing, the user may have placed a probe where it does not look: at `fallback`.

    `landmarks` are those of the ultrasound and of the CT. Their error is added to the result's `signs`.
    """
    us = [_planes(frame)[0] for frame in us]  # Two slices of one volume do not tell the angle between them.
    if secondPlane and len(as_echo_planes([us[0], secondPlane[0]])) != 2:
        raise usreg.InputError(
            f"{secondPlane[0].name}: the second plane is parallel to the first. Turn it about the beam by the "
            "scanner's angle with a transform, or set Second plane to None under Advanced."
        )
    arguments["us"] = us + (secondPlane or [])
    if landmarks:
        pairs = usreg.Landmarks(*landmarks)
        result = usreg.locate(initial=pairs, **arguments)
        return replace(result, signs=result.signs | pairs.figures(result))
    result = usreg.locate(**arguments)
    if not result.trusted and fallback is not None:
        with suppress(usreg.InputError):  # As when the images lie as they were loaded, far apart.
            if (placed := usreg.locate(initial=fallback, **arguments)).trusted:
                return placed
    return result


def stitch(**arguments: Any) -> dict[str, Any]:
    mosaic = usreg.stitch(**arguments)
    return {"frames": mosaic.frames, "results": mosaic.registrations}


class Tracking:
    """The tracker, which lives from one job to the next."""

    tracker: usreg.Tracker | None = None

    def start(self, **arguments: Any) -> None:
        self.stop()
        self.tracker = usreg.Tracker(**arguments)

    def update(self, volume: usreg.Volume, secondPlane: usreg.Volume | None = None) -> dict[str, Any]:
        """A biplane view comes as two images, or as one volume of two slices."""
        if not self.tracker:
            raise RuntimeError("tracking has not been started")
        images = [*_planes(volume), *filter(None, [secondPlane])][:2]
        return {"result": self.tracker.update(images), "state": self.tracker.state}

    def stop(self) -> None:
        self.tracker = None


def _planes(volume: usreg.Volume) -> list[usreg.Volume]:
    """The two images of a volume of two slices. Any other volume stays whole."""
    return [replace(volume, voxels=plane[None]) for plane in volume.voxels] if len(volume.voxels) == 2 else [volume]


_tracking = Tracking()
JOBS: dict[str, Callable[..., Any]] = {
    "register": usreg.register,
    "fuse": fuse,
    "stitch": stitch,
    "preprocess": usreg.preprocess,
    "example": example,
    "startTracking": _tracking.start,
    "track": _tracking.update,
    "stopTracking": _tracking.stop,
}


def run(job: str, arguments: dict[str, Any]) -> Any:
    return JOBS[job](**arguments)
