"""The files that record the probe's path through a sequence: transforms, a table, a plot and the stabilised frames."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from usreg.files import Sequence
from usreg.files.table import write_table
from usreg.files.write_sequences import write_transform_sequence, write_volume_sequence
from usreg.result import Registration
from usreg.scan.echoes import as_echo
from usreg.scan.inputs import as_ultrasound
from usreg.scan.resample import resample
from usreg.volume import Volume

_MEASURES = ("expected_error_mm", "rotation_deg", "shift_mm", "overlap", "similarity_after", "seconds")
_MATRIX = tuple(f"m{row}{column}" for row in range(3) for column in range(4))
ORIGIN = ("version", "weights", "options")
_COLUMNS = ("frame", "time_s", "status", "reference_frame", *_MEASURES, *_MATRIX, "reason", *ORIGIN)


def origin(result: Registration) -> dict[str, str]:
    """The cells that say what made a result."""
    return dict(zip(ORIGIN, (result.version, result.weights, json.dumps(result.options)), strict=True))


def write_transforms(results: list[Registration], sequence: Sequence, path: Path) -> None:
    names = (f"frame {n}" if result.trusted else f"frame {n} LOST" for n, result in enumerate(results))
    write_transform_sequence((result.moving_to_fixed for result in results), names, sequence.index, path)


def write_frames(results: list[Registration], sequence: Sequence, beat: list[int], path: Path) -> None:
    """One row for each frame. `beat` holds the numbers of the reference's frames in their file."""
    rows = []
    for n, result in enumerate(results):
        row: dict[str, str | float] = {"frame": n, "status": "trusted" if result.trusted else "lost"}
        row |= {name: round(float(getattr(result, name)), 3) for name in _MEASURES}
        row |= zip(_MATRIX, result.moving_to_fixed[:3].round(6).ravel().tolist(), strict=True)
        if sequence.times is not None:
            row["time_s"] = round(float(sequence.times[n]), 6)
        if result.trusted:
            position, between = divmod(result.signs.get("frame", 0), 1)
            row["reference_frame"] = beat[int(position)] + between
        else:
            del row["expected_error_mm"]  # it is that of the pose that was refused, not of the one that is held
        rows.append(row | {"reason": result.reason} | origin(result))
    write_table(_COLUMNS, rows, path)


def write_stabilised(results: list[Registration], sequence: Sequence, grid: Volume, path: Path) -> None:
    """Each frame, aligned, on `grid`. A lost frame is black, so that it cannot be taken for an aligned one."""
    frames = (
        resample(_solid(frame, grid).moved(result.moving_to_fixed), grid).voxels
        if result.trusted
        else np.zeros_like(grid.voxels)
        for frame, result in zip(sequence.frames, results, strict=True)
    )
    as_bytes = all(frame.voxels.dtype == np.uint8 for frame in sequence.frames)
    write_volume_sequence(tqdm(frames, "Stabilising", len(results), unit="frame"), grid, as_bytes, sequence.index, path)


def _solid(frame: Volume, grid: Volume) -> Volume:
    """A 2D image is made as thick as a voxel's diagonal, so that it leaves no holes in the grid at any slant."""
    if min(frame.voxels.shape) > 1:
        return as_ultrasound(frame, "live")
    plane = as_echo(frame)
    return replace(plane, voxel_to_world=plane.voxel_to_world @ np.diag([1, 1, float(np.linalg.norm(grid.spacing)), 1]))
