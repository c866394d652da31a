"""The esophagus, from a few rough points."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from usreg.compute.grids import gaussian_rows
from usreg.ct.points import marked_points, read_points
from usreg.errors import InputError
from usreg.scan.inputs import VolumeSource, as_volume
from usreg.volume import Volume

type EsophagusSource = ArrayLike | VolumeSource
"""Points, a file of points or segments, or an image that marks it."""

STEP_MM = 2.0
SHORTEST_MM, LONGEST_MM = 10.0, 600.0


class CentreLine(NamedTuple):
    points: np.ndarray
    """(n, 3), about 2 mm apart."""
    tangents: np.ndarray
    """(n, 3) unit vectors."""


def centre_line(esophagus: EsophagusSource) -> CentreLine:
    """The line through (n, 3) RAS points in any order. A cloud, such as a segment's voxels, gives its middle."""
    if isinstance(esophagus, str | PathLike):
        esophagus = read_points(Path(esophagus))
    elif isinstance(esophagus, Volume) or hasattr(esophagus, "GetSpacing") or hasattr(esophagus, "affine"):
        esophagus = marked_points(as_volume(cast(Volume, esophagus), "esophagus"), "give a mask of it alone")
    try:
        points = np.array(esophagus, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"esophagus: expected (n, 3) points, a file or a mask, got {type(esophagus).__name__}"
        ) from None
    if points.ndim != 2 or points.shape[1] != 3 or len(points) < 2 or not np.isfinite(points).all():
        raise InputError(f"esophagus: expected two or more finite points as (n, 3), got shape {points.shape}")
    centred = points - points.mean(0)
    along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    length = np.ptp(along)
    if not SHORTEST_MM <= length <= LONGEST_MM:
        raise InputError(
            f"esophagus: the points span {length:.3g} mm; mark {SHORTEST_MM:g} to {LONGEST_MM:g} mm behind the heart"
        )
    _, slab, counts = np.unique((along - along.min()) // (2 * STEP_MM), return_inverse=True, return_counts=True)
    place, *means = (np.bincount(slab, values) / counts for values in (along, *points.T))
    stations = np.linspace(place[0], place[-1], int(length / STEP_MM) + 1)
    line = np.stack([np.interp(stations, place, values) for values in means], 1)
    tangents = gaussian_rows(np.arange(len(line)), len(line), 3.0) @ np.gradient(line, axis=0)
    return CentreLine(line, tangents / np.linalg.norm(tangents, axis=1, keepdims=True))
