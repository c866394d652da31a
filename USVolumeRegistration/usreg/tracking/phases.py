"""End-diastole and end-systole of a recording."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from usreg.compute.backend import CPU, to_array
from usreg.compute.settings import plain_torch
from usreg.errors import InputError
from usreg.scan.inputs import SequenceSource, as_frames, as_sequence, as_ultrasound
from usreg.scan.working_grid import COVERED, Scan, plan

SECTOR_VOXELS = 6_000
"""So coarse that speckle and valves matter less than the walls."""


class Phases(NamedTuple):
    """Frame numbers, from 0."""

    end_diastole: int
    end_systole: int


@plain_torch()
def cardiac_phases(sequence: SequenceSource, r_waves: Sequence[float] | None = None) -> Phases:
    """The frames at end-diastole and end-systole, from the images or from R-wave times on the frames' clock, in s."""
    sequence = as_sequence(sequence)
    frames = as_frames(sequence, "sequence")
    if len(frames) < 3:
        raise InputError(f"{frames[0].name}: cardiac phases need a sequence of at least 3 frames")
    if r_waves is not None:
        return _from_r_waves(getattr(sequence, "times", None), np.sort(np.asarray(r_waves, float)), frames[0].name)

    scans = [Scan.of(as_ultrasound(frame, "sequence")) for frame in frames]
    layout = plan([scans[0].volume], [scans[0].sector], SECTOR_VOXELS)
    grids = np.stack([to_array(Scan(scan.volume, scans[0].sector).grid(layout, CPU)) for scan in scans])
    if (shares := contraction(grids)) is None:
        raise InputError(f"{frames[0].name}: the frames are all alike, so they show no heartbeat")
    return Phases(int(shares.argmin()), int(shares.argmax()))


def contraction(grids: np.ndarray, roughly: np.ndarray | None = None) -> np.ndarray | None:
    """Of each frame of (frames, 2, D, H, W), from 0 at end-diastole to 1 at end-systole. None if nothing changes.

    Where the probe moves, shadows may change more than the heart does. If the answer is `roughly` known, only what
    changes along with that from frame to frame counts.
    """
    inside = (grids[:, 1] > COVERED).all(0)
    grey = grids[:, 0, inside] / grids[:, 1, inside]
    change = grey - grey.mean(0)
    if abs(change).max(initial=0) < 0.5:
        return None
    if roughly is not None and np.ptp(swing := change @ (np.diff(roughly) @ np.diff(change, axis=0))) > 0:
        return (swing - swing.min()) / np.ptp(swing)
    swing = np.linalg.eigh(change @ change.T)[1][:, -1]

    # The main swing of the images has the two phases at its ends. The heart lingers near end-diastole, contracts
    # faster than it relaxes, and in systole packs more muscle, which is bright, into the sector.
    brief, quick = ((values**3).sum() / (abs(values) ** 3).sum() for values in (swing, np.diff(swing)))
    bright = np.corrcoef(swing, grey.mean(1))[0, 1]
    swing = swing if brief + 0.3 * quick + 0.2 * bright > 0 else -swing
    return (swing - swing.min()) / np.ptp(swing)


def _from_r_waves(times: np.ndarray | None, r_waves: np.ndarray, name: str) -> Phases:
    """Systole lasts about 0.37 s times the square root of the beat's length in seconds (Bazett)."""
    if times is None:
        raise InputError(f"{name}: it has no frame times to compare R waves with; give frame numbers instead")
    step = float(np.median(np.diff(times)))
    systole = 0.37 * np.sqrt(np.median(np.diff(r_waves)) if len(r_waves) > 1 else min(times[-1] - times[0] + step, 1))
    gaps = [abs(times[:, None] - r_waves - delay).min(1, initial=np.inf) for delay in (0, systole)]
    if not max(gap.min() for gap in gaps) <= step:
        raise InputError(
            f"{name}: its frames, from {times[0]:g} to {times[-1]:g} s, do not cover an R wave and the systole after "
            "one; R-wave times are in seconds on the same clock"
        )
    return Phases(*(int(gap.argmin()) for gap in gaps))
