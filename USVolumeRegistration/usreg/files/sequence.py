"""Volumes over time."""

from dataclasses import dataclass

import numpy as np

from usreg.volume import Volume


@dataclass(frozen=True, eq=False)
class Sequence:
    """The volumes of one recording, in order, on one grid."""

    frames: tuple[Volume, ...]
    times: np.ndarray | None
    """Seconds, one for each frame, or None where the file does not say."""
