"""Put a result into the scene's transform tree. Of the user's transforms, only the output's matrix is written."""

import numpy as np
import slicer
from slicer.i18n import tr as _

from usreg import InputError, Registration
from USVolumeRegistrationLib.scene.frames import (
    addTransform,
    ancestors,
    descendants,
    isLinear,
    localToWorld,
    probeToWorld,
    setParent,
    worldToProbe,
)
from USVolumeRegistrationLib.scene.request import Request
from USVolumeRegistrationLib.scene.sequences import LOST, Playback, playingResults

CARRIES = "USVolumeRegistration.Carries"
"""The reference from an output transform to the volume that it was last filled for."""
MOSAIC_OF = "USVolumeRegistration.MosaicOf"
"""The reference from a mosaic to the volume that it was made around."""
ANNOTATIONS = ("vtkMRMLSegmentationNode", "vtkMRMLMarkupsNode", "vtkMRMLModelNode", "vtkMRMLLabelMapVolumeNode")


def checkOutput(request: Request) -> None:
    """Refuse an output that may be a manual fusion: one that places a volume which this module did not put there."""
    output = request.output
    for node in _mustHoldStill(request):
        playback = Playback.of(node)
        if playback and not (playback.isResult or playback.browser.GetRecordingActive()):
            raise InputError(
                _('The sequence "{sequence}" plays into "{node}", which would spoil the alignment.').format(
                    sequence=playback.sequence.GetName(), node=node.GetName()
                )
            )
    if not output:
        return
    if not output.IsLinear():
        raise InputError(_('The output "{node}" is not a linear transform.').format(node=output.GetName()))
    volumes = _volumesUnder(output)
    carried = output.GetNodeReference(CARRIES)
    if carried not in volumes:
        foreign = [node for node in volumes if request.ctFollows or node is not request.moving]
    else:
        foreign = [node for node in volumes if carried is request.moving and node in (request.fixed, request.ct)]
    if foreign:
        raise InputError(
            _('The output "{output}" holds "{node}" in place. Choose another output, or let one be created.').format(
                output=output.GetName(), node=foreign[0].GetName()
            )
        )


def place(request: Request, movingToFixed: np.ndarray) -> slicer.vtkMRMLLinearTransformNode:
    """Make the two volumes overlay in world space, given the motion between their probes. Returns the output."""
    output = request.output or addTransform(_("Probe motion"), np.eye(4))
    carried: slicer.vtkMRMLVolumeNode = request.ct if request.ctFollows else request.moving
    if output.GetNodeReference(CARRIES) not in (None, carried):
        _handOver(output)
    for node, playback in playingResults().items():
        if node in _mustHoldStill(request):
            playback.release()
    move = _moveAnatomy if request.ctFollows else _moveUltrasound
    move(request, output, _correction(request, movingToFixed))
    output.SetNodeReferenceID(CARRIES, carried.GetID())
    return output


def placeSequence(request: Request, results: list[Registration]) -> slicer.vtkMRMLLinearTransformNode:
    """Place one result for each frame of the moving sequence, so that its browser plays them into the output."""
    output = place(request, results[0].moving_to_fixed)
    items = [slicer.vtkMRMLLinearTransformNode() for _result in results]
    for item, result in zip(items, results, strict=True):
        slicer.util.updateTransformMatrixFromArray(item, outputMatrix(request, output, result.moving_to_fixed))
    if playback := Playback.of(request.moving):
        name = slicer.mrmlScene.GenerateUniqueName(_("{node} sequence").format(node=output.GetName()))
        poses = playback.alongside(name, items)
        poses.sequence.SetAttribute(LOST, str([number for number, result in enumerate(results) if not result.trusted]))
        poses.drive(output)
    return output


def outputMatrix(request: Request, output: slicer.vtkMRMLTransformNode, movingToFixed: np.ndarray) -> np.ndarray:
    """What an output that `place` has put into the tree must hold for another motion."""
    carried, still = (request.fixed, request.moving) if request.ctFollows else (request.moving, request.fixed)
    if output not in ancestors(carried) or output in ancestors(still):
        raise InputError(_('What is under "{node}" was changed.').format(node=output.GetName()))
    parentToWorld = localToWorld(output)
    outputToWorld = parentToWorld @ slicer.util.arrayFromTransformMatrix(output)
    return np.linalg.solve(parentToWorld, _correction(request, movingToFixed) @ outputToWorld)


def liesAsFound(request: Request, movingToFixed: np.ndarray) -> bool:
    linear = isLinear(request.fixed) and isLinear(request.moving)
    return linear and np.allclose(_correction(request, movingToFixed), np.eye(4), atol=1e-3)


def _correction(request: Request, movingToFixed: np.ndarray) -> np.ndarray:
    """The motion in world space that the side which moves has yet to make."""
    motion = probeToWorld(request.fixed) @ movingToFixed @ worldToProbe(request.moving)
    return np.linalg.inv(motion) if request.ctFollows else motion


def _mustHoldStill(request: Request) -> list[slicer.vtkMRMLTransformNode]:
    """The transforms that would undo the result if a sequence played into them."""
    volumes = (request.ct, request.fixed, request.moving) if request.ctFollows else ()
    return list(filter(None, (request.output, *(above for node in volumes for above in ancestors(node)))))


def _moveUltrasound(request: Request, output: slicer.vtkMRMLTransformNode, motion: np.ndarray) -> None:
    """The output goes beside the fixed volume, so that a later change to the fusion moves both volumes."""
    movingToWorld = localToWorld(request.moving)
    poses = {node: np.linalg.solve(movingToWorld, localToWorld(node)) for node in _withMoving(request)}
    inPlace = request.moving.GetParentTransformNode() is output
    for node, pose in poses.items():
        if not (inPlace and output in ancestors(node)):
            attach(node, output, pose)
    setParent(output, request.fixed.GetParentTransformNode())
    matrix = np.linalg.solve(localToWorld(request.fixed), motion @ movingToWorld)
    slicer.util.updateTransformMatrixFromArray(output, matrix)


def _moveAnatomy(request: Request, output: slicer.vtkMRMLTransformNode, motion: np.ndarray) -> None:
    """The output goes above the fusion. The fixed volume goes along, so the CT is still fused with it next time."""
    staying = _withMoving(request)
    loose = [node for node in annotations() if not (node.GetParentTransformNode() or node in staying)]
    poses = {node: localToWorld(node) for node in staying}
    anatomy = [request.ct, *mosaicFamily(request.fixed), *request.onFixed(), *request.onCt(), *loose]
    outputToWorld = np.eye(4)
    if output in ancestors(request.ct):
        outputToWorld = localToWorld(output) @ slicer.util.arrayFromTransformMatrix(output)
    setParent(output, None)
    for node in anatomy:
        if output not in ancestors(node):
            attach([node, *ancestors(node)][-1], output, np.linalg.inv(outputToWorld))
    for node, pose in poses.items():
        if output in ancestors(node):
            attach(node, None, pose)
    slicer.util.updateTransformMatrixFromArray(output, motion @ outputToWorld)


def annotations() -> list[slicer.vtkMRMLTransformableNode]:
    nodes = (node for className in ANNOTATIONS for node in slicer.util.getNodesByClass(className))
    return [node for node in nodes if not node.GetHideFromEditors()]


def drawnOn(volume: slicer.vtkMRMLVolumeNode) -> list[slicer.vtkMRMLTransformableNode]:
    """Its segmentations and mosaics."""
    role = slicer.vtkMRMLSegmentationNode.GetReferenceImageGeometryReferenceRole()
    return _referringTo(volume, "vtkMRMLSegmentationNode", role) + _mosaicsOf(volume)


def mosaicFamily(volume: slicer.vtkMRMLVolumeNode) -> list[slicer.vtkMRMLVolumeNode]:
    """The first view, which may be `volume` itself, and all the mosaics that have grown from it."""
    while (first := volume.GetNodeReference(MOSAIC_OF)) and isLinear(first):
        volume = first
    family = [volume]
    for member in family:
        family += _mosaicsOf(member)
    return family


def _mosaicsOf(volume: slicer.vtkMRMLVolumeNode) -> list[slicer.vtkMRMLVolumeNode]:
    return _referringTo(volume, "vtkMRMLScalarVolumeNode", MOSAIC_OF)


def _referringTo(volume: slicer.vtkMRMLVolumeNode, className: str, role: str) -> list[slicer.vtkMRMLTransformableNode]:
    nodes = slicer.util.getNodesByClass(className)
    return [node for node in nodes if node.GetNodeReference(role) is volume and isLinear(node)]


def _withMoving(request: Request) -> list[slicer.vtkMRMLTransformableNode]:
    """The moving volume and what was drawn on it, which must stay together."""
    nodes = dict.fromkeys((request.moving, request.movingMask, *drawnOn(request.moving)))
    return [node for node in nodes if node and node not in (request.fixed, *request.onFixed())]


def attach(
    node: slicer.vtkMRMLTransformableNode, parent: slicer.vtkMRMLTransformNode | None, nodeToParent: np.ndarray
) -> None:
    if not np.allclose(nodeToParent, np.eye(4), atol=1e-6):
        parent = addTransform(_("{node} position").format(node=node.GetName()), nodeToParent, parent)
    setParent(node, parent)


def _handOver(output: slicer.vtkMRMLTransformNode) -> None:
    """Free the output for another volume: what it carries stays where it is, under a copy."""
    nodes = descendants(output, "vtkMRMLTransformableNode")
    if children := [node for node in nodes if node.GetParentTransformNode() is output]:
        name = _("{node} position").format(node=output.GetNodeReference(CARRIES).GetName())
        copy = addTransform(name, slicer.util.arrayFromTransformMatrix(output), output.GetParentTransformNode())
        for node in children:
            setParent(node, copy)
        copy.SetNodeReferenceID(CARRIES, output.GetNodeReferenceID(CARRIES))
        if playback := playingResults().get(output):
            playback.release()
            playback.drive(copy)


def _volumesUnder(transform: slicer.vtkMRMLTransformNode) -> list[slicer.vtkMRMLVolumeNode]:
    return [node for node in descendants(transform, "vtkMRMLVolumeNode") if not node.IsA("vtkMRMLLabelMapVolumeNode")]
