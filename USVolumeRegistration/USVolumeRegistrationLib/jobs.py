"""The work that the child does. This file needs torch and never imports Slicer."""

from collections.abc import Callable
from typing import Any

import numpy as np

import usreg
from usreg.simulation import probe_movement


def example() -> dict[str, Any]:
    """A simulated probe movement, and a CT in a frame of its own with the transform that fuses it."""
    pair = probe_movement()
    cos, sin = np.cos(np.radians(35)), np.sin(np.radians(35))
    fusion = np.array([[cos, -sin, 0, 40], [sin, cos, 0, -25], [0, 0, 1, 120], [0, 0, 0, 1]])
    return {
        "fixed": pair.fixed,
        "moving": pair.moving,
        "movingToFixed": pair.moving_to_fixed,
        "ct": pair.ct().moved(np.linalg.inv(fusion)),
        "fusion": fusion,
    }


JOBS: dict[str, Callable[..., Any]] = {"register": usreg.register, "preprocess": usreg.preprocess, "example": example}
