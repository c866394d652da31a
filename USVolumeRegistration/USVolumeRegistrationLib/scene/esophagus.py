"""The esophagus, from markups, a segment or a label, as points."""

from __future__ import annotations  # The markups classes come from a module that may load after this one.

from functools import lru_cache

import numpy as np
import slicer
from slicer.i18n import tr as _

from usreg import InputError
from USVolumeRegistrationLib.scene.frames import localToWorld
from USVolumeRegistrationLib.scene.markups import placedPoints
from USVolumeRegistrationLib.scene.masks import labelmapFromNode
from USVolumeRegistrationLib.scene.volumes import arrayFromImage, hasVoxels

MOST_POINTS = 20_000


def segmentNames(node: slicer.vtkMRMLNode | None) -> dict[str, str]:
    """By segment ID, or by the number of a label. Empty for any other node than a segmentation or a label map."""
    if node and node.IsA("vtkMRMLLabelMapVolumeNode") and hasVoxels(node):
        colours = node.GetDisplayNode() and node.GetDisplayNode().GetColorNode()
        labels = _labels(node.GetID(), node.GetImageData().GetMTime())
        return {str(label): f"{label}: {colours.GetColorName(label)}" if colours else str(label) for label in labels}
    if not (node and node.IsA("vtkMRMLSegmentationNode")):
        return {}
    segmentation = node.GetSegmentation()
    return {key: segmentation.GetSegment(key).GetName() for key in segmentation.GetSegmentIDs()}


@lru_cache(maxsize=1)
def _labels(nodeId: str, _modified: int) -> list[int]:
    """The panel asks at each refresh."""
    labels = arrayFromImage(slicer.mrmlScene.GetNodeByID(nodeId).GetImageData())
    return np.unique(labels[labels != 0]).astype(int).tolist()


def chooseSegment(node: slicer.vtkMRMLNode | None, wanted: str) -> str:
    """The ID `wanted` if it exists, else that of the only segment or the only one named esophagus, else nothing."""
    names = segmentNames(node)
    if wanted in names:
        return wanted
    likely = [key for key, name in names.items() if len(names) == 1 or "sophag" in name.lower()]
    return likely[0] if len(likely) == 1 else ""


def checkEsophagus(node: slicer.vtkMRMLDisplayableNode, segment: str) -> None:
    localToWorld(node)
    if not node.IsA("vtkMRMLMarkupsNode"):
        if not chooseSegment(node, segment):
            raise InputError(_('Choose the segment of "{node}" that is the esophagus.').format(node=node.GetName()))
    elif node.GetNumberOfDefinedControlPoints() < 2:
        raise InputError(_('Place at least two points of "{node}" along the esophagus.').format(node=node.GetName()))


def esophagusPoints(node: slicer.vtkMRMLDisplayableNode, segment: str) -> np.ndarray:
    """(n, 4) homogeneous world points, in any order."""
    if not node.IsA("vtkMRMLMarkupsNode"):
        labelmap = labelmapFromNode(node, chooseSegment(node, segment))
        if labelmap is None or not labelmap.voxels.any():
            raise InputError(_('The esophagus segment of "{node}" is empty.').format(node=node.GetName()))
        points, toWorld = np.argwhere(labelmap.voxels)[:, ::-1], labelmap.voxel_to_world
    elif node.IsA("vtkMRMLMarkupsCurveNode"):
        points, toWorld = slicer.util.arrayFromMarkupsCurvePoints(node), localToWorld(node)
    else:
        points, toWorld = placedPoints(node), localToWorld(node)
    points = points[:: len(points) // MOST_POINTS + 1]
    return np.c_[points, np.ones(len(points))] @ toWorld.T
