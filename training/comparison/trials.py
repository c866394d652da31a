"""Registering one patient's pairs with both weights."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from usreg import register
from usreg.errors import OUT_OF_MEMORY, InputError
from usreg.scan.inputs import spread_evenly
from usreg.simulation import mean_error_mm
from usreg.volume import Volume

from ..patients import as_recording, read_or_skip
from .looks import specimens_of
from .tiers import TIERS, draw_pair, limit_mm, two_looks

METHODS = {"descriptor": ("default", tuple(TIERS)), "thesis": ("thesis", ("small",))}
"""By network: the method that uses it, and the tiers that the method is meant for."""
RECORDED = "recorded"
"""The kind of a pair of separate recordings, whose motion is unknown."""
FRAMES = 3
LARGEST_SIDE = 96


class Trial(NamedTuple):
    """One pair. For a recorded pair both errors are the distance between the two answers."""

    patient: str
    kind: str
    limit_mm: float
    shipped_mm: float
    shipped_trusted: bool
    new_mm: float
    new_trusted: bool


class Contest(NamedTuple):
    weights: Path
    network: str
    filter: str
    device: str

    def trials(self, patient: str, paths: Sequence[Path], count: int, rng: np.random.Generator) -> Iterator[Trial]:
        """`count` pairs of known motion, and each recording with the next."""
        recordings = [frames for path in paths if (frames := read_or_skip(path, _frames))]
        if not recordings:
            raise InputError(f"{patient}: none of this held-out patient's files can be read any more")
        specimens = [specimen for frames in recordings for specimen in specimens_of(frames)]
        tiers = METHODS[self.network][1]
        first = int(rng.integers(len(tiers)))
        for number in range(first, first + count):
            tier, specimen = tiers[number % len(tiers)], specimens[rng.integers(len(specimens))]
            size = min(max(specimen.tissue.shape), LARGEST_SIDE)
            try:
                pair = draw_pair(tier, partial(two_looks, specimen, tier, rng=rng), size, rng)
            except InputError as error:
                raise InputError(f"{patient}: {error}") from None
            yield self._trial(patient, tier, pair.fixed, pair.moving, pair.moving_to_fixed)
        for before, after in pairwise(recordings):
            yield self._trial(patient, RECORDED, before[0], after[0], None)

    def _trial(self, patient: str, kind: str, fixed: Volume, moving: Volume, truth: np.ndarray | None) -> Trial:
        (shipped, shipped_trusted), (new, new_trusted) = (self._answer(fixed, moving, w) for w in (None, self.weights))
        shipped_mm = mean_error_mm(fixed, shipped, new if truth is None else truth)
        new_mm = shipped_mm if truth is None else mean_error_mm(fixed, new, truth)
        return Trial(patient, kind, limit_mm(fixed), shipped_mm, shipped_trusted, new_mm, new_trusted)

    def _answer(self, fixed: Volume, moving: Volume, weights: Path | None) -> tuple[np.ndarray, bool]:
        method = METHODS[self.network][0]
        try:
            result = register(fixed, moving, method=method, filter=self.filter, device=self.device, weights=weights)
        except InputError as error:
            if OUT_OF_MEMORY in str(error):
                raise
            return np.eye(4), False  # a pair that the method refuses stays where it is
        return result.moving_to_fixed, result.trusted


def _frames(path: Path) -> list[Volume]:
    """A few frames of a recording, in grey levels of 255."""
    from usreg.files import read_sequence

    frames = read_sequence(path).frames
    volumes = [as_recording(frames[n]) for n in spread_evenly(len(frames), FRAMES)]
    return [v if v.voxels.dtype == np.uint8 else replace(v, voxels=v.voxels * (255 / v.voxels.max())) for v in volumes]
