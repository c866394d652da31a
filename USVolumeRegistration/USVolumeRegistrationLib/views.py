"""Slice views, set up for judging an alignment."""

import slicer

from USVolumeRegistrationLib.parameters import Parameters
from USVolumeRegistrationLib.volumes import hasVoxels


def showOverlay(parameters: Parameters) -> None:
    """The moving volume over the CT if there is one and it is asked for, else over the fixed volume."""
    request = parameters.request()
    overCt = request.ct and parameters.choice("view") == "ct"
    background = request.ct if overCt else request.fixed
    if not (background and request.moving and hasVoxels(request.moving)):
        return
    if overCt:
        _paint(request.moving, "Yellow")
    else:
        _paint(request.fixed, "Magenta")
        _paint(request.moving, "Green")
    views = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    if not any(view.GetForegroundVolumeID() for view in views):  # Someone who is judging keeps their slices and zoom.
        slicer.util.setSliceViewerLayers(background=request.moving, fit=True)
    slicer.util.setSliceViewerLayers(background=background, foreground=request.moving)
    for view in views:  # Added to a CT, the echo's black blood and background do not dim it.
        view.SetCompositing(view.Add if overCt else view.Alpha)
    showOpacity(parameters)


def showOpacity(parameters: Parameters) -> None:
    slicer.util.setSliceViewerLayers(foregroundOpacity=parameters.opacity() / 100)


def _paint(node: slicer.vtkMRMLVolumeNode, colour: str) -> None:
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAndObserveColorNodeID(f"vtkMRMLColorTableNode{colour}")
