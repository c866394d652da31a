"""What the scene tells of how the CT came to lie on the fixed ultrasound."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import slicer

from USVolumeRegistrationLib.scene.frames import isLinear, probeToWorld
from USVolumeRegistrationLib.scene.request import Request
from USVolumeRegistrationLib.scene.ties import Tie, tiesOf
from USVolumeRegistrationLib.scene.volumes import hasVoxels, middleOf, voxelToWorld

_MARGIN_MM = 20.0


class Origin(Enum):
    APART = auto()
    """The middle of the ultrasound lies outside the CT."""
    AS_LOADED = auto()
    CHANGED = auto()
    """One of the two holds another image than when it was aligned."""
    BY_HAND = auto()
    FORCED = auto()
    """By a result that was not trusted."""
    FUSED = auto()


UNFUSED = (Origin.APART, Origin.AS_LOADED, Origin.CHANGED)


class Alignment(NamedTuple):
    origin: Origin
    errorMm: float = 0.0
    """Of a trusted fusion, and of the results that lead from it to the fixed ultrasound."""


def alignmentOf(request: Request) -> Alignment | None:
    """None without both images. The fusion may be that of another volume, such as a mosaic's first view."""
    fixed, ct = request.fixed, request.ct
    if not (fixed and ct and hasVoxels(fixed) and hasVoxels(ct)):
        return None
    if not (isLinear(fixed) and isLinear(ct)):
        return Alignment(Origin.BY_HAND)
    errorsMm = _tiedTo(fixed)
    if ct in errorsMm:
        return Alignment(Origin.FORCED) if np.isinf(errorsMm[ct]) else Alignment(Origin.FUSED, errorsMm[ct])
    if _distanceMm(fixed, ct) > _MARGIN_MM:
        return Alignment(Origin.APART)
    if any(np.allclose(probeToWorld(node), probeToWorld(ct), atol=1e-3) for node in errorsMm):
        return Alignment(Origin.AS_LOADED)
    placings = [tie for node in (ct, *errorsMm) for tie in _lastPlacing(node)]
    changed = any(tie.hasChanged(end) for tie in placings for end in (tie.fixed, tie.moving) if end in (ct, *errorsMm))
    return Alignment(Origin.CHANGED if changed else Origin.BY_HAND)


def _tiedTo(volume: slicer.vtkMRMLVolumeNode) -> dict[slicer.vtkMRMLVolumeNode, float]:
    """The volumes that results lead to, with the errors summed over the fewest. One that was not trusted is endless."""
    errorsMm, reached = {volume: 0.0}, [volume]
    for node in reached:
        for tie in tiesOf(node):
            other = tie.moving if tie.fixed is node else tie.fixed
            if other not in errorsMm and tie.holds():
                errorsMm[other] = errorsMm[node] + (np.inf if tie.errorMm is None else tie.errorMm)
                reached.append(other)
    return errorsMm


def _lastPlacing(volume: slicer.vtkMRMLVolumeNode) -> list[Tie]:
    return [tie for tie in tiesOf(volume) if tie.moving is volume][:1]


def _distanceMm(fixed: slicer.vtkMRMLVolumeNode, ct: slicer.vtkMRMLVolumeNode) -> float:
    """From the middle of the ultrasound to the nearest voxel of the CT."""
    voxel = np.linalg.solve(voxelToWorld(ct), middleOf(fixed))[:3]
    beyond = voxel - voxel.clip(0, np.array(ct.GetImageData().GetDimensions()) - 1)
    return float(np.linalg.norm(voxelToWorld(ct)[:3, :3] @ beyond))
