"""Volume nodes to the engine's volumes, and back."""

from collections.abc import Iterator
from pathlib import Path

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


def isFlat(node: slicer.vtkMRMLVolumeNode) -> bool:
    """One 2D image, or the two planes of a biplane view."""
    return min(node.GetImageData().GetDimensions()) <= 2


def gridOf(node: slicer.vtkMRMLVolumeNode) -> object:
    """Changes with the scanner's mode, depth or zoom."""
    return hasVoxels(node) and (node.GetImageData().GetDimensions(), tuple(np.round(node.GetSpacing(), 4)))


def middleOf(node: slicer.vtkMRMLVolumeNode) -> np.ndarray:
    """The middle of its grid, as a homogeneous world point."""
    return voxelToWorld(node) @ [*(np.array(node.GetImageData().GetDimensions()) - 1) / 2, 1]


def checkVoxels(node: slicer.vtkMRMLVolumeNode) -> None:
    if not hasVoxels(node):
        raise InputError(_('"{node}" has no voxels.').format(node=node.GetName()))


def checkUltrasound(node: slicer.vtkMRMLVolumeNode) -> None:
    """Refuse what can be told without reading voxels. The engine judges the voxels."""
    if node.IsA("vtkMRMLLabelMapVolumeNode"):
        raise InputError(_('"{node}" is a label map. Choose an ultrasound volume.').format(node=node.GetName()))
    checkVoxels(node)
    localToWorld(node)
    fileName = (node.GetStorageNode() and node.GetStorageNode().GetFileName()) or ""
    if (
        ".igs." in Path(fileName).name.lower()
        and min(node.GetImageData().GetDimensions()) > 1
        and not Playback.of(node)
    ):
        text = _(
            '"{node}" is a PLUS sequence with its frames stacked. Load it with SlicerIGT, and reconstruct a volume.'
        )
        raise InputError(text.format(node=node.GetName()))


def arrayFromImage(image: vtk.vtkImageData) -> np.ndarray:
    """A view of the voxels, indexed [k, j, i, component]."""
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(*image.GetDimensions()[::-1], -1)


def voxelToWorld(node: slicer.vtkMRMLVolumeNode) -> np.ndarray:
    return localToWorld(node) @ voxelToLocal(node)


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
    names = [
        _("{node}, frame {number}").format(node=playback.sequence.GetName(), number=n + 1) for n in range(len(frames))
    ]
    cine = _greyCine(frames, playback.sequence.GetName())
    for n, (frame, name) in enumerate(zip(frames, names, strict=True)):
        if not hasVoxels(frame):
            raise InputError(_('"{node}" has no voxels.').format(node=name))
        yield (
            _volume(frame, placement, name) if cine is None else Volume(cine[n], placement @ voxelToLocal(frame), name)
        )


def chosenFrames(node: slicer.vtkMRMLVolumeNode, frames: str) -> list[Volume]:
    """In the probe's frame: the one on show if `frames` is "shown", and otherwise all."""
    return [inProbeFrame(node)] if frames == "shown" else list(framesInProbeFrame(node))


def addVolume(volume: Volume, name: str) -> slicer.vtkMRMLScalarVolumeNode:
    name = slicer.mrmlScene.GenerateUniqueName(name)
    return slicer.util.addVolumeFromArray(volume.voxels, volume.voxel_to_world, name)


def voxelToLocal(node: slicer.vtkMRMLVolumeNode) -> np.ndarray:
    ijkToRas = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(ijkToRas)
    return slicer.util.arrayFromVTKMatrix(ijkToRas)


def _volume(node: slicer.vtkMRMLVolumeNode, placement: np.ndarray, name: str) -> Volume:
    affine = placement @ voxelToLocal(node)
    values = arrayFromImage(node.GetImageData())
    return Volume(values[..., 0] if values.shape[-1] == 1 else _grey(values[None], name)[0], affine, name)


def _greyCine(frames: list[slicer.vtkMRMLVolumeNode], name: str) -> np.ndarray | None:
    """A 2D loop in colour is converted as a whole, since what moves in it tells the sector from the text."""
    arrays = [arrayFromImage(frame.GetImageData()) for frame in frames if hasVoxels(frame)]
    if len(arrays) < len(frames) or len({array.shape for array in arrays}) > 1:
        return None
    return _grey(np.array(arrays), name) if len(arrays[0]) == 1 and arrays[0].shape[-1] > 1 else None


def _grey(frames: np.ndarray, name: str) -> np.ndarray:
    from usreg.files.stored import grey_from_colour  # Loads SimpleITK, which Slicer's start must not wait for.

    return np.ascontiguousarray(grey_from_colour(frames, name))
