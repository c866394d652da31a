"""Which volumes the slice views show, and in which colours."""

from dataclasses import dataclass

import numpy as np
import slicer

from USVolumeRegistrationLib.display import planes

STYLES = ("contours", "sideBySide", "blend", "colours")


@dataclass(frozen=True)
class Look:
    """How an ultrasound is shown for checking."""

    ultrasound: slicer.vtkMRMLVolumeNode
    ct: slicer.vtkMRMLVolumeNode | None = None
    style: str = STYLES[0]
    under: slicer.vtkMRMLVolumeNode | None = None
    """The ultrasound to compare it with in two colours."""
    probePlanes: bool = True
    level: int | None = None
    """Of the CT's contours, in Hounsfield units. None finds one."""

    @property
    def hasContours(self) -> bool:
        return bool(self.ct) and self.style in ("contours", "sideBySide")

    @property
    def isSideBySide(self) -> bool:
        return bool(self.ct) and self.style == "sideBySide"

    @property
    def background(self) -> slicer.vtkMRMLVolumeNode | None:
        """What shows through the ultrasound. Without a CT, there is only the other ultrasound to check against."""
        if not self.ct or self.style == "colours":
            return self.under
        return self.ct if self.style == "blend" else None


def showLayers(look: Look) -> None:
    background, overCt = look.background, look.background is look.ct
    if not background:
        _paint(look.ultrasound, "Grey")
        slicer.util.setSliceViewerLayers(background=look.ultrasound, foreground=None)
        return
    _paint(look.ultrasound, "Yellow" if overCt else "Green")
    if not overCt:
        _paint(background, "Magenta")
    slicer.util.setSliceViewerLayers(background=background, foreground=look.ultrasound)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        view.SetCompositing(view.Add if overCt else view.Alpha)  # Added, the echo's black does not dim the CT.


def showCt(ct: slicer.vtkMRMLVolumeNode) -> None:
    """Alone, and in the patient's planes."""
    for view in filter(None, map(planes.sliceNode, planes.PLANES)):
        view.SetOrientationToDefault()
    slicer.util.setSliceViewerLayers(background=ct, foreground=None, fit=True)


def showPlan(plan: slicer.vtkMRMLDisplayableNode, jump: bool) -> None:
    """Draw a path or target in the slice views, and with `jump` move them to its middle."""
    plan.CreateDefaultDisplayNodes()
    display = plan.GetDisplayNode()
    display.VisibilityOn()
    display.Visibility2DOn()
    if plan.IsA("vtkMRMLMarkupsNode"):  # A point is seldom exactly in the plane.
        display.SetSliceProjection(True)
        display.SetSliceProjectionOutlinedBehindSlicePlane(True)
    bounds = np.zeros(6)
    plan.GetRASBounds(bounds)
    if jump and bounds[0] <= bounds[1]:
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            view.JumpSliceByOffsetting(*bounds.reshape(3, 2).mean(1))


def _paint(node: slicer.vtkMRMLVolumeNode, colour: str) -> None:
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAndObserveColorNodeID(f"vtkMRMLColorTableNode{colour}")
