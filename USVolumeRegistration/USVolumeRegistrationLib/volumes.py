"""Volume nodes to the engine's volumes, and back."""

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import vtk_to_numpy

from usreg import InputError, Volume
from USVolumeRegistrationLib.frames import localToWorld


def hasVoxels(node: slicer.vtkMRMLVolumeNode) -> bool:
    image = node.GetImageData()
    return bool(image and image.GetNumberOfPoints() and image.GetPointData().GetScalars())


def checkUltrasound(node: slicer.vtkMRMLVolumeNode) -> None:
    """Refuse what can be told without reading voxels. The engine judges the voxels."""
    if node.IsA("vtkMRMLLabelMapVolumeNode"):
        raise InputError(_('"{node}" is a label map. Choose an ultrasound volume.').format(node=node.GetName()))
    if not hasVoxels(node):
        raise InputError(_('"{node}" has no voxels.').format(node=node.GetName()))
    localToWorld(node)


def arrayFromImage(image: vtk.vtkImageData) -> np.ndarray:
    """A view of the voxels, indexed [k, j, i, component]."""
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(*image.GetDimensions()[::-1], -1)


def voxelToWorld(node: slicer.vtkMRMLVolumeNode) -> np.ndarray:
    ijkToRas = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(ijkToRas)
    return localToWorld(node) @ slicer.util.arrayFromVTKMatrix(ijkToRas)


def volumeFromNode(node: slicer.vtkMRMLVolumeNode) -> Volume:
    """An ultrasound node in world space. Grey voxels are shared with the node, not copied."""
    checkUltrasound(node)
    channels = np.moveaxis(arrayFromImage(node.GetImageData()), 3, 0)
    if len(channels) == 1:
        return Volume(channels[0], voxelToWorld(node), node.GetName())
    from usreg.files.stored import grey_from_colour  # Loads SimpleITK, which Slicer's start must not wait for.

    return Volume(np.ascontiguousarray(grey_from_colour(channels, node.GetName())), voxelToWorld(node), node.GetName())


def addVolume(volume: Volume, name: str) -> slicer.vtkMRMLScalarVolumeNode:
    name = slicer.mrmlScene.GenerateUniqueName(name)
    return slicer.util.addVolumeFromArray(volume.voxels, volume.voxel_to_world, name)
