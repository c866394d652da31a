"""The esophagus, from markups or a segment, as points."""

from __future__ import annotations  # The markups classes come from a module that may load after this one.

import numpy as np
import slicer
from slicer.i18n import tr as _

from usreg import InputError
from USVolumeRegistrationLib.scene.frames import localToWorld
from USVolumeRegistrationLib.scene.masks import labelmapFromSegmentation

MOST_POINTS = 20_000


def segmentNames(node: slicer.vtkMRMLNode | None) -> dict[str, str]:
    """By segment ID. Empty for a node that is not a segmentation."""
    if not (node and node.IsA("vtkMRMLSegmentationNode")):
        return {}
    segmentation = node.GetSegmentation()
    return {key: segmentation.GetSegment(key).GetName() for key in segmentation.GetSegmentIDs()}


def chooseSegment(node: slicer.vtkMRMLNode | None, wanted: str) -> str:
    """The ID `wanted` if it exists, else that of the only segment or the only one named esophagus, else nothing."""
    names = segmentNames(node)
    if wanted in names:
        return wanted
    likely = [key for key, name in names.items() if len(names) == 1 or "sophag" in name.lower()]
    return likely[0] if len(likely) == 1 else ""


def checkEsophagus(node: slicer.vtkMRMLDisplayableNode, segment: str) -> None:
    localToWorld(node)
    if node.IsA("vtkMRMLSegmentationNode"):
        if not chooseSegment(node, segment):
            raise InputError(_('Choose the segment of "{node}" that is the esophagus.').format(node=node.GetName()))
    elif node.GetNumberOfDefinedControlPoints() < 2:
        raise InputError(_('Place at least two points of "{node}" along the esophagus.').format(node=node.GetName()))


def esophagusPoints(node: slicer.vtkMRMLDisplayableNode, segment: str) -> np.ndarray:
    """(n, 4) homogeneous world points, in any order."""
    if node.IsA("vtkMRMLSegmentationNode"):
        labelmap = labelmapFromSegmentation(node, chooseSegment(node, segment))
        if labelmap is None or not labelmap.voxels.any():
            raise InputError(_('The esophagus segment of "{node}" is empty.').format(node=node.GetName()))
        points, toWorld = np.argwhere(labelmap.voxels)[:, ::-1], labelmap.voxel_to_world
    elif node.IsA("vtkMRMLMarkupsCurveNode"):
        points, toWorld = slicer.util.arrayFromMarkupsCurvePoints(node), localToWorld(node)
    else:
        placed = range(node.GetNumberOfControlPoints())
        defined = [node.GetNthControlPointPositionStatus(n) == node.PositionDefined for n in placed]
        points, toWorld = slicer.util.arrayFromMarkupsControlPoints(node)[defined], localToWorld(node)
    points = points[:: len(points) // MOST_POINTS + 1]
    return np.c_[points, np.ones(len(points))] @ toWorld.T
