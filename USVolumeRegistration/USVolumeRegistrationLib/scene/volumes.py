"""Volume nodes to the engine's volumes, and back."""

from collections.abc import Iterator

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import vtk_to_numpy

from usreg import InputError, Volume
from USVolumeRegistrationLib.scene.frames import localToProbe, localToWorld
from USVolumeRegistrationLib.scene.sequences import Playback


def hasVoxels(node: slicer.vtkMRMLVolumeNode) -> bool:
    image = node.GetImageData()
    return bool(image and image.GetNumberOfPoints() and image.GetPointData().GetScalars())


def checkVoxels(node: slicer.vtkMRMLVolumeNode) -> None:
    if not hasVoxels(node):
        raise InputError(_('"{node}" has no voxels.').format(node=node.GetName()))


def checkUltrasound(node: slicer.vtkMRMLVolumeNode) -> None:
    """Refuse what can be told without reading voxels. The engine judges the voxels."""
    if node.IsA("vtkMRMLLabelMapVolumeNode"):
        raise InputError(_('"{node}" is a label map. Choose an ultrasound volume.').format(node=node.GetName()))
    checkVoxels(node)
    localToWorld(node)


def arrayFromImage(image: vtk.vtkImageData) -> np.ndarray:
    """A view of the voxels, indexed [k, j, i, component]."""
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(*image.GetDimensions()[::-1], -1)


def voxelToWorld(node: slicer.vtkMRMLVolumeNode) -> np.ndarray:
    return localToWorld(node) @ _voxelToLocal(node)


def volumeFromNode(node: slicer.vtkMRMLVolumeNode) -> Volume:
    """A node in world space. Grey voxels are shared with the node, not copied."""
    checkUltrasound(node)
    return _volume(node, localToWorld(node), node.GetName())


def inProbeFrame(node: slicer.vtkMRMLVolumeNode) -> Volume:
    checkVoxels(node)
    return _volume(node, localToProbe(node), node.GetName())


def framesInProbeFrame(node: slicer.vtkMRMLVolumeNode) -> Iterator[Volume]:
    """Every frame of the sequence that a node stands for, or else the node alone."""
    playback = Playback.of(node)
    if not playback or len(frames := playback.frames()) < 2:
        yield inProbeFrame(node)
        return
    placement = localToProbe(node)
    for number, frame in enumerate(frames, 1):
        name = _("{node}, frame {number}").format(node=playback.sequence.GetName(), number=number)
        if not hasVoxels(frame):
            raise InputError(_('"{node}" has no voxels.').format(node=name))
        yield _volume(frame, placement, name)


def chosenFrames(node: slicer.vtkMRMLVolumeNode, frames: str) -> list[Volume]:
    """In the probe's frame: the one on show if `frames` is "shown", and otherwise all."""
    return [inProbeFrame(node)] if frames == "shown" else list(framesInProbeFrame(node))


def addVolume(volume: Volume, name: str) -> slicer.vtkMRMLScalarVolumeNode:
    name = slicer.mrmlScene.GenerateUniqueName(name)
    return slicer.util.addVolumeFromArray(volume.voxels, volume.voxel_to_world, name)


def _voxelToLocal(node: slicer.vtkMRMLVolumeNode) -> np.ndarray:
    ijkToRas = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(ijkToRas)
    return slicer.util.arrayFromVTKMatrix(ijkToRas)


def _volume(node: slicer.vtkMRMLVolumeNode, placement: np.ndarray, name: str) -> Volume:
    affine = placement @ _voxelToLocal(node)
    values = arrayFromImage(node.GetImageData())
    if values.shape[-1] == 1:
        return Volume(values[..., 0], affine, name)
    from usreg.files.stored import grey_from_colour  # Loads SimpleITK, which Slicer's start must not wait for.

    return Volume(np.ascontiguousarray(grey_from_colour(values[None], name)[0]), affine, name)
