"""Segmentations, label maps and regions of interest as the engine's masks."""

from __future__ import annotations  # Older Slicers get the ROI class from Markups, which may load after this.

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from usreg import InputError, Volume
from USVolumeRegistrationLib.scene.frames import localToWorld
from USVolumeRegistrationLib.scene.volumes import arrayFromImage, hasVoxels, voxelToWorld


def maskFromNode(node: slicer.vtkMRMLDisplayableNode, volume: Volume) -> Volume:
    """The part of `volume` that a segmentation, label map or ROI selects. Both volumes are in world space."""
    mask = _fromRoi(node, volume) if node.IsA("vtkMRMLMarkupsROINode") else labelmapFromNode(node)
    if mask is None or not mask.voxels.any():
        raise InputError(
            _('The mask "{mask}" selects nothing of "{volume}".').format(mask=node.GetName(), volume=volume.name)
        )
    return mask


def labelmapFromNode(node: slicer.vtkMRMLDisplayableNode, segment: str = "") -> Volume | None:
    """The segment with that ID or the label with that number, or all together, on the node's own grid."""
    if node.IsA("vtkMRMLSegmentationNode"):
        return _fromSegmentation(node, segment)
    if not hasVoxels(node):
        return None
    labels = arrayFromImage(node.GetImageData())[..., 0]
    inside = labels == int(segment) if segment else labels != 0
    return Volume(inside.view(np.uint8), voxelToWorld(node), node.GetName())


def _fromSegmentation(node: slicer.vtkMRMLSegmentationNode, segment: str) -> Volume | None:
    image, ijkToLocal, segments = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4(), vtk.vtkStringArray()
    if segment:
        segments.InsertNextValue(segment)
    if node.GetSegmentation().GetNumberOfSegments() and node.CreateBinaryLabelmapRepresentation():
        extent = slicer.vtkSegmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS
        node.GenerateMergedLabelmapForAllSegments(image, extent, None, segments)
    if image.IsEmpty():
        return None
    image.GetImageToWorldMatrix(ijkToLocal)
    voxelToIjk = np.eye(4)
    voxelToIjk[:3, 3] = image.GetExtent()[::2]
    toWorld = localToWorld(node) @ slicer.util.arrayFromVTKMatrix(ijkToLocal) @ voxelToIjk
    return Volume((arrayFromImage(image)[..., 0] != 0).view(np.uint8), toWorld, node.GetName())


def _fromRoi(node: slicer.vtkMRMLMarkupsROINode, volume: Volume) -> Volume:
    """The box, or what is outside an inside-out box, at every second voxel of the volume."""
    toWorld = volume.voxel_to_world @ np.diag([2, 2, 2, 1])
    boxToWorld = localToWorld(node) @ slicer.util.arrayFromVTKMatrix(node.GetObjectToNodeMatrix())
    voxelToBox = np.linalg.solve(boxToWorld, toWorld)
    k, j, i = np.indices([size // 2 + 1 for size in volume.voxels.shape], sparse=True)
    distances = (abs(row[0] * i + row[1] * j + row[3] + row[2] * k) for row in voxelToBox[:3])
    inside = np.all([2 * distance <= size for distance, size in zip(distances, node.GetSize(), strict=True)], axis=0)
    return Volume((inside != node.GetInsideOut()).view(np.uint8), toWorld, node.GetName())
