"""Slice views, set up for judging an alignment."""

import numpy as np
import slicer

from USVolumeRegistrationLib.panel.parameters import Parameters
from USVolumeRegistrationLib.scene.volumes import hasVoxels, voxelToWorld


def showOverlay(parameters: Parameters) -> None:
    """The chosen ultrasound over the CT if there is one and it is asked for, else moving over fixed."""
    request, choice = parameters.request(), parameters.choice("view")
    overCt = request.ct and choice != "fixed"
    background = request.ct if overCt else request.fixed
    foreground = request.fixed if overCt and choice == "fusion" else request.moving
    if not (background and foreground and hasVoxels(foreground)):
        return
    if overCt:
        _paint(foreground, "Yellow")
    else:
        _paint(background, "Magenta")
        _paint(foreground, "Green")
    views = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    if not any(view.GetForegroundVolumeID() for view in views):  # Someone who is judging keeps their slices and zoom.
        slicer.util.setSliceViewerLayers(background=foreground, fit=True)
    slicer.util.setSliceViewerLayers(background=background, foreground=foreground)
    for view in views:  # Added to a CT, the echo's black blood and background do not dim it.
        view.SetCompositing(view.Add if overCt else view.Alpha)
    showOpacity(parameters)


def showMotion(parameters: Parameters) -> None:
    """After a registration, the moving volume is what there is to judge."""
    if parameters.choice("view") == "fusion":
        parameters.node.SetParameter("view", "ct")
    showOverlay(parameters)


def showFusion(parameters: Parameters) -> None:
    """The fixed ultrasound over the CT, with the plan. The red view turns into the plane of a 2D image."""
    parameters.node.SetParameter("view", "fusion")
    slicer.util.setSliceViewerLayers(foreground=None)  # So that the views are fitted afresh.
    showOverlay(parameters)
    showPlan(parameters)
    fixed, red = parameters.request().fixed, slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed")
    size = np.array(fixed.GetImageData().GetDimensions())
    if red and size.min() == 1:
        red.RotateToVolumePlane(fixed)
        red.JumpSliceByCentering(*(voxelToWorld(fixed) @ [*(size - 1) / 2, 1])[:3])


def showPlan(parameters: Parameters) -> None:
    """Draw the plan in the slice views. Those of a 3D ultrasound move to it; a 2D image keeps its plane."""
    request = parameters.request()
    if not (plan := request.plan):
        return
    plan.CreateDefaultDisplayNodes()
    display = plan.GetDisplayNode()
    display.VisibilityOn()
    display.Visibility2DOn()
    if plan.IsA("vtkMRMLMarkupsNode"):  # A point is seldom exactly in the plane.
        display.SetSliceProjection(True)
        display.SetSliceProjectionOutlinedBehindSlicePlane(True)
    bounds = np.zeros(6)
    plan.GetRASBounds(bounds)
    flat = request.fixed and hasVoxels(request.fixed) and min(request.fixed.GetImageData().GetDimensions()) == 1
    if bounds[0] <= bounds[1] and not flat:
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            view.JumpSliceByOffsetting(*bounds.reshape(3, 2).mean(1))


def showOpacity(parameters: Parameters) -> None:
    slicer.util.setSliceViewerLayers(foregroundOpacity=parameters.opacity() / 100)


def _paint(node: slicer.vtkMRMLVolumeNode, colour: str) -> None:
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAndObserveColorNodeID(f"vtkMRMLColorTableNode{colour}")
