"""Where nodes are: Slicer's transform tree as 4x4 RAS matrices."""

import numpy as np
import slicer
from slicer.i18n import tr as _

from usreg import InputError


def ancestors(node: slicer.vtkMRMLTransformableNode) -> list[slicer.vtkMRMLTransformNode]:
    """The transforms above a node, nearest first."""
    parent = node.GetParentTransformNode()
    return [parent, *ancestors(parent)] if parent else []


def descendants(transform: slicer.vtkMRMLTransformNode, className: str) -> list[slicer.vtkMRMLTransformableNode]:
    return [node for node in slicer.util.getNodesByClass(className) if transform in ancestors(node)]


def isLinear(node: slicer.vtkMRMLTransformableNode) -> bool:
    return all(transform.IsLinear() for transform in ancestors(node))


def localToWorld(node: slicer.vtkMRMLTransformableNode) -> np.ndarray:
    """The product of the transforms above a node. Raises InputError if one of them is not linear."""
    matrix = np.eye(4)
    for transform in ancestors(node):
        if not transform.IsLinear():
            raise InputError(
                _('"{node}" is under the non-linear transform "{transform}". Take it out from under it.').format(
                    node=node.GetName(), transform=transform.GetName()
                )
            )
        matrix = slicer.util.arrayFromTransformMatrix(transform) @ matrix
    return matrix


def probeToWorld(volumeNode: slicer.vtkMRMLVolumeNode) -> np.ndarray:
    """The rigid part of the transforms above a volume.

    Volumes are registered each in its probe's frame, which is the world with this part taken off. So the result
    is the probe's own motion, whatever fusion or earlier result the volumes sit under. Scale, shear and mirroring
    stay with the volume, since they calibrate the image and no rigid motion could make up for them.
    """
    return _rigidPart(localToWorld(volumeNode))


def worldToProbe(volumeNode: slicer.vtkMRMLVolumeNode) -> np.ndarray:
    return np.linalg.inv(probeToWorld(volumeNode))


def localToProbe(volumeNode: slicer.vtkMRMLVolumeNode) -> np.ndarray:
    matrix = localToWorld(volumeNode)
    return np.linalg.solve(_rigidPart(matrix), matrix)


def addTransform(
    name: str, matrix: np.ndarray, parent: slicer.vtkMRMLTransformNode | None = None
) -> slicer.vtkMRMLLinearTransformNode:
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", slicer.mrmlScene.GenerateUniqueName(name))
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    setParent(node, parent)
    return node


def setParent(node: slicer.vtkMRMLTransformableNode, parent: slicer.vtkMRMLTransformNode | None) -> None:
    node.SetAndObserveTransformNodeID(parent.GetID() if parent else None)


def _rigidPart(matrix: np.ndarray) -> np.ndarray:
    left, _scales, right = np.linalg.svd(matrix[:3, :3])
    rotation, rigid = left @ right, matrix.copy()
    rigid[:3, :3] = rotation * (np.sign(np.linalg.det(rotation)), 1, 1)
    return rigid
