"""Records of which two volumes a result laid on each other. One holds only while both are as it left them."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import slicer

from USVolumeRegistrationLib.scene.frames import isLinear, localToWorld
from USVolumeRegistrationLib.scene.sequences import Playback
from USVolumeRegistrationLib.scene.volumes import arrayFromImage, hasVoxels, voxelToLocal

Contents = Mapping[slicer.vtkMRMLVolumeNode, int]

MOVED_MM = 0.05
_RECORD = "USVolumeRegistration.Tie"
_ENDS = ("fixed", "moving")
_SAMPLES = np.arange(4096, dtype=np.int64) * 2_654_435_761
"""Steps of a large prime, which keep to no row or column of any grid."""


@dataclass(frozen=True)
class Tie:
    node: slicer.vtkMRMLScriptedModuleNode
    """Hidden, and saved with the scene."""
    fixed: slicer.vtkMRMLVolumeNode
    moving: slicer.vtkMRMLVolumeNode
    voxelToVoxel: list[list[float]]
    """From the moving grid to the fixed. Hardening keeps it, and a new spacing or origin does not."""
    contents: list[int]
    errorMm: float | None
    """None if the result was not trusted."""

    def holds(self) -> bool:
        if self.hasChanged(self.fixed) or self.hasChanged(self.moving):
            return False
        if not (isLinear(self.fixed) and isLinear(self.moving)):
            return False
        gap = _gridToWorld(self.fixed) @ self.voxelToVoxel - _gridToWorld(self.moving)
        return bool((abs(gap) @ [*_first(self.moving).GetImageData().GetDimensions(), 1]).max() < MOVED_MM)

    def hasChanged(self, end: slicer.vtkMRMLVolumeNode) -> bool:
        """Whether it has other voxels now, as a live node does."""
        return _checksum(end) != self.contents[end is self.moving]


def contentsOf(*nodes: slicer.vtkMRMLVolumeNode | None) -> Contents:
    return {node: _checksum(node) for node in nodes if node}


def addTie(
    fixed: slicer.vtkMRMLVolumeNode,
    moving: slicer.vtkMRMLVolumeNode,
    errorMm: float | None,
    seen: Contents | None = None,
) -> slicer.vtkMRMLScriptedModuleNode:
    """As the two lie now. `seen` is what they held when the work began, if that was a while ago."""
    for earlier in _between(fixed, moving)[1:]:  # The newest stays, for Undo.
        slicer.mrmlScene.RemoveNode(earlier.node)
    seen = seen or contentsOf(fixed, moving)
    record = {
        "voxelToVoxel": np.linalg.solve(_gridToWorld(fixed), _gridToWorld(moving)).tolist(),
        "contents": [seen[fixed], seen[moving]],
        "errorMm": errorMm,
    }
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode", _RECORD)
    node.SetAttribute(_RECORD, json.dumps(record))
    for role, end in zip(_ENDS, (fixed, moving), strict=True):
        node.SetNodeReferenceID(role, end.GetID())
    return node


def tiesOf(volume: slicer.vtkMRMLVolumeNode) -> list[Tie]:
    """Newest first, whether they hold or not."""
    ties = []
    for node in reversed(slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode")):
        fixed, moving = map(node.GetNodeReference, _ENDS)
        if (record := node.GetAttribute(_RECORD)) and fixed and moving and volume in (fixed, moving):
            ties.append(Tie(node, fixed, moving, **json.loads(record)))
    return ties


def areTied(one: slicer.vtkMRMLVolumeNode, other: slicer.vtkMRMLVolumeNode) -> bool:
    """By the last result for these two."""
    return any(tie.holds() for tie in _between(one, other)[:1])


def _between(one: slicer.vtkMRMLVolumeNode, other: slicer.vtkMRMLVolumeNode) -> list[Tie]:
    return [tie for tie in tiesOf(one) if other in (tie.fixed, tie.moving)]


def _first(node: slicer.vtkMRMLVolumeNode) -> slicer.vtkMRMLVolumeNode:
    """A sequence is known by its first frame, whichever is on show."""
    playback = Playback.of(node)
    return playback.sequence.GetNthDataNode(0) if playback and playback.sequence.GetNumberOfDataNodes() else node


def _gridToWorld(node: slicer.vtkMRMLVolumeNode) -> np.ndarray:
    return localToWorld(node) @ voxelToLocal(_first(node))


def _checksum(node: slicer.vtkMRMLVolumeNode) -> int:
    """Of a sample, since the panel asks at each refresh."""
    if not hasVoxels(frame := _first(node)):
        return -1
    voxels = arrayFromImage(frame.GetImageData()).ravel()
    return zlib.crc32(voxels[_SAMPLES % len(voxels)].tobytes())
