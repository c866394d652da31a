"""Segmentations (.seg.nrrd, with one layer or several) and label maps."""

import re
from os import PathLike
from typing import NamedTuple

import numpy as np

from usreg.errors import InputError
from usreg.files.formats import split_segment
from usreg.files.read import read_stored, sequence_from
from usreg.files.stored import Stored
from usreg.volume import Volume


class Segment(NamedTuple):
    name: str
    layer: int
    label: int | None
    """None in old files, where each segment has a layer to itself."""


def read_mask(path: str | PathLike[str], likely: str = "") -> Volume:
    """1 inside the segments of a file, and 0 outside.

    "FILE#NAME" takes the segment of that name, or the label of that number. Otherwise it takes the segments whose names
    hold the text `likely`, if there are any, or else all.
    """
    file, wanted = split_segment(path)
    stored = read_stored(file, str(file))
    grid = sequence_from(stored, str(file)).frames[0]
    segments = _segments(stored, str(file))
    chosen = [segment for segment in segments if likely and likely in segment.name.lower()]
    if wanted:
        chosen = [segment for segment in segments if segment.name.casefold() == wanted.casefold()]
        if not chosen and wanted.isdecimal() and len(stored.frames) == 1:
            chosen = [Segment(wanted, 0, int(wanted))]
        if not chosen:
            has = f"its segments are {', '.join(s.name for s in segments)}" if segments else "its labels are numbers"
            raise InputError(f"{file}: it has no segment called {wanted}; {has}")
    inside = np.zeros(grid.voxels.shape, bool)
    for _, layer, label in chosen or [Segment("", layer, None) for layer in range(len(stored.frames))]:
        voxels = stored.frames[layer]
        inside |= np.abs(voxels) > 0 if label is None else voxels == label
    return Volume(inside.view(np.uint8), grid.voxel_to_world, str(path))


def _segments(stored: Stored, name: str) -> list[Segment]:
    keys, segments = stored.keys, []
    for number in (found[1] for key in keys if (found := re.fullmatch(r"Segment(\d+)_ID", key))):
        title, layer, label = (keys.get(f"Segment{number}_{field}", "") for field in ("Name", "Layer", "LabelValue"))
        layer = layer.strip() or (number if len(stored.frames) > 1 else "0")
        if not layer.isdecimal() or int(layer) >= len(stored.frames) or not re.fullmatch(r"-?\d+|", label.strip()):
            raise InputError(f"{name}: the description of its segments is damaged")
        segments.append(Segment(title or keys[f"Segment{number}_ID"], int(layer), int(label) if label else None))
    return segments
