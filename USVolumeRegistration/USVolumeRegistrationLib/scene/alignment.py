"""What the scene tells of how the CT came to lie on the fixed ultrasound."""

import json
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import slicer

from usreg import Registration
from USVolumeRegistrationLib.scene.frames import ancestors, isLinear, probeToWorld, worldToProbe
from USVolumeRegistrationLib.scene.request import Request
from USVolumeRegistrationLib.scene.volumes import hasVoxels, middleOf, voxelToWorld

_RECORD, _FIXED, _CT = (f"USVolumeRegistration.Fusion{part}" for part in ("", "Ultrasound", "CT"))
_MARGIN_MM = 20.0


class Origin(Enum):
    APART = auto()
    """The middle of the ultrasound lies outside the CT."""
    AS_LOADED = auto()
    BY_HAND = auto()
    FORCED = auto()
    """By a fusion that was not trusted."""
    FUSED = auto()


class Alignment(NamedTuple):
    origin: Origin
    errorMm: float = 0.0
    """Of a trusted fusion."""


def recordFusion(fusion: slicer.vtkMRMLTransformNode, request: Request, result: Registration) -> None:
    """On the fusion's own transform, so that the record is saved, and undone, with it."""
    record = {
        "ctToFixed": result.moving_to_fixed.tolist(),
        "errorMm": result.expected_error_mm if result.trusted else None,
    }
    fusion.SetAttribute(_RECORD, json.dumps(record))
    for role, node in ((_FIXED, request.fixed), (_CT, request.ct)):
        fusion.SetNodeReferenceID(role, node.GetID() if node else None)


def alignmentOf(request: Request) -> Alignment | None:
    """None without both images. A recorded fusion counts only while they lie as it left them."""
    fixed, ct = request.fixed, request.ct
    if not (fixed and ct and hasVoxels(fixed) and hasVoxels(ct)):
        return None
    if not (isLinear(fixed) and isLinear(ct)):
        return Alignment(Origin.BY_HAND)
    ctToFixed = worldToProbe(fixed) @ probeToWorld(ct)
    for transform in (*ancestors(fixed), *ancestors(ct)):
        if transform.GetNodeReference(_FIXED) is fixed and transform.GetNodeReference(_CT) is ct:
            record = json.loads(transform.GetAttribute(_RECORD))
            if np.allclose(record["ctToFixed"], ctToFixed, atol=1e-3):
                return (
                    Alignment(Origin.FORCED)
                    if record["errorMm"] is None
                    else Alignment(Origin.FUSED, record["errorMm"])
                )
    if _distanceMm(fixed, ct) > _MARGIN_MM:
        return Alignment(Origin.APART)
    return Alignment(Origin.AS_LOADED if np.allclose(ctToFixed, np.eye(4), atol=1e-3) else Origin.BY_HAND)


def _distanceMm(fixed: slicer.vtkMRMLVolumeNode, ct: slicer.vtkMRMLVolumeNode) -> float:
    """From the middle of the ultrasound to the nearest voxel of the CT."""
    voxel = np.linalg.solve(voxelToWorld(ct), middleOf(fixed))[:3]
    beyond = voxel - voxel.clip(0, np.array(ct.GetImageData().GetDimensions()) - 1)
    return float(np.linalg.norm(voxelToWorld(ct)[:3, :3] @ beyond))
