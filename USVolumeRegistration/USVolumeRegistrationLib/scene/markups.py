"""Points that the user places to help Fuse: along the esophagus, or in pairs on both images."""

from __future__ import annotations  # The markups classes come from a module that may load after this one.

import numpy as np
import slicer
from slicer.i18n import tr as _

from usreg import InputError
from USVolumeRegistrationLib.scene.frames import localToWorld, setParent

FEWEST_PAIRS = 3


def addMarkups(className: str, name: str, volume: slicer.vtkMRMLVolumeNode) -> slicer.vtkMRMLMarkupsNode:
    """Empty, and under the transform of the volume that it is to be drawn on."""
    node = slicer.mrmlScene.AddNewNodeByClass(className, slicer.mrmlScene.GenerateUniqueName(name))
    node.CreateDefaultDisplayNodes()
    node.SetControlPointLabelFormat("%d")
    setParent(node, volume.GetParentTransformNode())
    return node


def startPlacing(node: slicer.vtkMRMLMarkupsNode) -> None:
    """Each click in a view adds a point, until a right click or `stopPlacing`."""
    node.GetDisplayNode().VisibilityOn()
    selection = slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
    selection.SetReferenceActivePlaceNodeClassName(node.GetClassName())
    selection.SetActivePlaceNodeID(node.GetID())
    _interaction().SwitchToPersistentPlaceMode()


def stopPlacing() -> None:
    if _interaction().GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.Place:
        _interaction().SwitchToViewTransformMode()


def placedPoints(node: slicer.vtkMRMLMarkupsNode) -> np.ndarray:
    """(n, 3), in the node's own coordinates. The point under the mouse, and any that was skipped, is left out."""
    return slicer.util.arrayFromMarkupsControlPoints(node)[_placedNumbers(node)]


def checkLandmarks(onCt: slicer.vtkMRMLMarkupsNode | None, onUltrasound: slicer.vtkMRMLMarkupsNode | None) -> None:
    if onCt is onUltrasound:
        raise InputError(_("Choose one list of landmarks for the CT, and another for the TEE."))
    counts = [node.GetNumberOfDefinedControlPoints() if node else 0 for node in (onCt, onUltrasound)]
    if not (onCt and onUltrasound and counts[0] == counts[1] >= FEWEST_PAIRS):
        text = _("Place the same three or more landmarks on both images. The CT has {0}, and the TEE has {1}.")
        raise InputError(text.format(*counts))
    if _placedNumbers(onCt) != _placedNumbers(onUltrasound):
        raise InputError(_("A landmark that is skipped on one image must be skipped on the other too."))
    localToWorld(onCt)
    localToWorld(onUltrasound)


def landmarksIn(node: slicer.vtkMRMLMarkupsNode, worldToFrame: np.ndarray) -> np.ndarray:
    toFrame = worldToFrame @ localToWorld(node)
    return placedPoints(node) @ toFrame[:3, :3].T + toFrame[:3, 3]


def _placedNumbers(node: slicer.vtkMRMLMarkupsNode) -> list[int]:
    numbers = range(node.GetNumberOfControlPoints())
    return [n for n in numbers if node.GetNthControlPointPositionStatus(n) == node.PositionDefined]


def _interaction() -> slicer.vtkMRMLInteractionNode:
    return slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
