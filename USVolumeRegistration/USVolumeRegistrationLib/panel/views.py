"""What the views show after each step, and after each choice that is about them."""

from collections.abc import Callable

import slicer
from slicer.i18n import tr as _

from usreg import Registration
from USVolumeRegistrationLib.display.layers import Look, showCt, showPlan
from USVolumeRegistrationLib.display.overlay import Overlay
from USVolumeRegistrationLib.panel.parameters import Parameters
from USVolumeRegistrationLib.scene.markups import addMarkups, startPlacing
from USVolumeRegistrationLib.scene.sequences import Playback, frameCount
from USVolumeRegistrationLib.scene.volumes import hasVoxels, isFlat


class Views:
    def __init__(self, parameters: Callable[[], Parameters]) -> None:
        self._parameters = parameters
        self.overlay = Overlay()

    def keep(self) -> None:
        """Bring the contours and the sector in line with the choices, as after a scene was opened."""
        self.overlay.keep(self._parameters().look())

    def show(self, ultrasound: slicer.vtkMRMLVolumeNode | None, afresh: bool = False) -> None:
        """Someone who is judging keeps their slices and zoom, unless those belong to the planes of another volume."""
        parameters, earlier = self._parameters(), self.overlay.look
        parameters.choose(shown=ultrasound)
        another = not earlier or (earlier.probePlanes and earlier.ultrasound is not ultrasound)
        self.overlay.show(parameters.look(), aim=afresh or another)
        self._showOpacity()

    def showFusion(self, result: Registration) -> None:
        """The fixed ultrasound and the CT, each at the frame that was used, with the plan."""
        parameters = self._parameters()
        request = parameters.request()
        second = request.secondPlaneOf(request.fixed)
        for node, sign in ((request.ct, "ct_frame"), (second, "us_frame"), (request.fixed, "us_frame")):
            used = result.signs.get(sign, 0 if node is request.ct else None)
            if used is not None and frameCount(node) > 1 and (playback := Playback.of(node)):
                playback.show(round(used))
        if parameters.choice("style") == "colours":
            parameters.node.SetParameter("style", "contours")
        self.show(request.fixed, afresh=True)
        self._showPlan()

    def showCt(self) -> None:
        self.show(None)
        showCt(self._parameters().request().ct)

    def draw(self, role: str) -> None:
        """Show the image that the markups of `role` belong on, and let the user place their points."""
        parameters = self._parameters()
        request = parameters.request()
        volume = request.fixed if role == "fixedLandmarks" else request.ct
        className, name = {
            "esophagus": ("vtkMRMLMarkupsCurveNode", _("Esophagus")),
            "ctLandmarks": ("vtkMRMLMarkupsFiducialNode", _("CT landmarks")),
            "fixedLandmarks": ("vtkMRMLMarkupsFiducialNode", _("TEE landmarks")),
        }[role]
        node = getattr(request, role)
        if not (node and node.IsA(className)):
            parameters.choose(**{role: (node := addMarkups(className, name, volume))})
        if volume is request.ct:
            self.showCt()
        else:
            parameters.choose(shown=None)
            self.overlay.show(Look(volume), aim=True)
            self.keep()
        startPlacing(node)

    def onEdited(self, name: str) -> None:
        parameters = self._parameters()
        request, shown = parameters.request(), parameters.node.GetNodeReference("shown")
        if name == "style":
            compared = request.moving if parameters.choice("style") == "colours" else None
            self.show(compared or shown or request.moving or request.fixed)
        elif name == "shown" or (shown and name in ("probePlanes", "ct")):
            self.show(shown, afresh=name == "probePlanes")
        elif name == "opacity":
            self._showOpacity()
        elif name == "plan":
            self._showPlan()

    def _showOpacity(self) -> None:
        slicer.util.setSliceViewerLayers(foregroundOpacity=self._parameters().opacity() / 100)

    def _showPlan(self) -> None:
        """A 2D image keeps its plane."""
        request = self._parameters().request()
        if request.plan:
            showPlan(request.plan, jump=not (request.fixed and hasVoxels(request.fixed) and isFlat(request.fixed)))
