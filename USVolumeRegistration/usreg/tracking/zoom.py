"""A part of a view, cut out for a zoomed sector. It gets a working grid of its own, which is as fine as the zoom's."""

from dataclasses import replace

import numpy as np

from usreg.scan.resample import resample
from usreg.scan.working_grid import Scan
from usreg.tracking.outlines import Outline, thinned
from usreg.tracking.reference import Reference
from usreg.tracking.steadiness import largest_sway
from usreg.volume import Volume

MARGIN = 1.1
"""The part is this many times as wide as the sector, so that it still holds it as the patient breathes."""


def zoomed(wide: Reference, outline: Outline, to_wide: np.ndarray) -> Reference:
    """The part of every frame that lies around `outline`, at that pose."""
    middle = outline.points.mean(1)
    widen = np.eye(4) + (MARGIN - 1) * (np.eye(4) - np.outer(middle, [0, 0, 0, 1]))
    sector = Volume(outline.inside.astype(np.float32), to_wide @ widen @ np.linalg.inv(outline.to_cell))
    scans = [_within(scan.volume, sector) for scan in wide.scans]
    assert wide.steadiness is not None
    sway = wide.steadiness.sway * largest_sway(scans[0]) / largest_sway(wide.scans[0])
    return Reference(
        scans, wide.estimator, wide.steadiness._replace(sway=sway), wide.whole_cubic_mm, wide.shares, wide.steady
    )


def _within(volume: Volume, sector: Volume) -> Scan:
    cells = np.argwhere(sector.voxels)[:, ::-1]
    places = np.linalg.solve(volume.voxel_to_world, sector.voxel_to_world) @ np.c_[cells, np.ones(len(cells))].T
    start, stop = np.maximum(places[:3].min(1) - 2, 0).astype(int), np.maximum(places[:3].max(1) + 3, 1).astype(int)
    shift = np.eye(4)
    shift[:3, 3] = start
    box = Volume(volume.voxels[tuple(map(slice, start[::-1], stop[::-1]))], volume.voxel_to_world @ shift, volume.name)
    box = thinned(box, (stop - start) / 64)
    return Scan.of(replace(box, voxels=box.voxels * (resample(sector, box).voxels > 0.5)))
