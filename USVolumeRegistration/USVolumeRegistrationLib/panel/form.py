"""Keeps the panel's inputs and the parameter node in step."""

from collections.abc import Callable
from functools import partial
from typing import Any

import slicer
from slicer.i18n import tr as _

from USVolumeRegistrationLib.panel.parameters import CHOICES, ROLES, SWITCHES, Parameters
from USVolumeRegistrationLib.panel.watcher import SceneWatcher
from USVolumeRegistrationLib.scene.esophagus import segmentNames
from USVolumeRegistrationLib.scene.request import Request
from USVolumeRegistrationLib.scene.sequences import frameCount


class Form:
    def __init__(
        self, ui: Any, parameters: Callable[[], Parameters], watcher: SceneWatcher, onEdited: Callable[[str], None]
    ) -> None:
        """`onEdited` gets the name of the parameter that the user changed."""
        self._ui, self._parameters, self._watcher, self._onEdited = ui, parameters, watcher, onEdited
        self._showing = False
        self._segments: dict[str, str] = {}
        labels = {
            "moves": {"ultrasound": _("Ultrasound moves to the CT"), "ct": _("CT follows the ultrasound")},
            "fixedFrames": {"all": _("All, as one heartbeat"), "shown": _("Only the frame on show")},
            "movingFrames": {
                "each": _("All, with a pose for each"),
                "all": _("All, with one pose (probe held still)"),
                "shown": _("Only the frame on show"),
            },
            "method": {
                "default": _("Default: any rotation"),
                "local": _("Local: small motions, no network"),
                "thesis": _("Røise 2020, for research"),
            },
            "filter": {"bilateral": _("Bilateral"), "nlm": _("Non-local means"), "none": _("None")},
            "device": {"auto": _("Automatic"), "cpu": _("CPU"), "cuda": _("GPU (CUDA)")},
            "style": {
                "contours": _("TEE with the CT's contours"),
                "sideBySide": _("TEE and CT side by side"),
                "blend": _("TEE in yellow over the CT"),
                "colours": _("New TEE (green) over reference (magenta)"),
            },
        }
        for role in ROLES:
            selector = getattr(ui, f"{role}Selector")
            selector.setMRMLScene(slicer.mrmlScene)
            selector.connect("currentNodeChanged(vtkMRMLNode*)", partial(self._storeNode, role))
        for name, values in CHOICES.items():
            box = getattr(ui, f"{name}Box")
            box.addItems([labels[name][value] for value in values])
            box.connect("currentIndexChanged(int)", partial(self._storeChoice, name))
        ui.viewsSelector.setMRMLScene(slicer.mrmlScene)
        ui.viewsSelector.connect("checkedNodesChanged()", self._storeTicks)
        ui.segmentBox.connect("currentIndexChanged(int)", self._storeSegment)
        ui.weightsEdit.connect("currentPathChanged(QString)", partial(self._store, "weights"))
        for name in SWITCHES:
            getattr(ui, f"{name}Box").connect("toggled(bool)", partial(self._store, name))
        ui.levelBox.connect("valueChanged(int)", partial(self._store, "level"))
        ui.opacitySlider.connect("valueChanged(int)", partial(self._store, "opacity"))

    def show(self) -> None:
        """Copy the parameter node to the inputs."""
        ui, parameters = self._ui, self._parameters()
        request = parameters.request()
        self._showing = True
        for role in ROLES:
            selector, node = getattr(ui, f"{role}Selector"), parameters.node.GetNodeReference(role)
            if selector.currentNode() is not node:
                selector.setCurrentNode(node)
        for name, values in CHOICES.items():
            getattr(ui, f"{name}Box").currentIndex = values.index(parameters.choice(name))
        checked, ticked = set(ui.viewsSelector.checkedNodes()), set(parameters.ticked())
        for node in ticked - checked:
            ui.viewsSelector.check(node)
        for node in checked - ticked:
            ui.viewsSelector.uncheck(node)
        if ui.weightsEdit.currentPath != request.weights:
            ui.weightsEdit.currentPath = request.weights
        for name in SWITCHES:
            getattr(ui, f"{name}Box").checked = parameters.switch(name)
        if ui.levelBox.value != parameters.level():  # Or a number that is half typed would be wiped.
            ui.levelBox.value = parameters.level()
        ui.opacitySlider.value = parameters.opacity()
        look = parameters.look()
        ui.opacitySlider.visible = ui.opacitySliderLabel.visible = bool(look and look.background)
        ui.fixedFramesBox.visible = ui.fixedFramesBoxLabel.visible = frameCount(request.fixed) > 1
        ui.movingFramesBox.visible = ui.movingFramesBoxLabel.visible = frameCount(request.moving) > 1
        self._showSegments(request)
        self._showing = False

    def _showSegments(self, request: Request) -> None:
        box, segments = self._ui.segmentBox, segmentNames(request.esophagus)
        if list(segments.items()) != list(self._segments.items()):
            self._segments = segments
            box.clear()
            box.addItems(list(segments.values()))
        box.currentIndex = list(segments).index(request.segment) if request.segment else -1
        box.visible = self._ui.segmentBoxLabel.visible = bool(segments)

    def _storeSegment(self, index: int) -> None:
        if index >= 0:
            self._store("segment", list(self._segments)[index])

    def _storeNode(self, role: str, node: slicer.vtkMRMLNode | None) -> None:
        # A selector whose node is deleted jumps to a neighbour, and an import empties it. Neither is a choice.
        if not (self._showing or self._watcher.sceneIsChanging()):
            self._parameters().choose(**{role: node})
            if role == "esophagus":  # Segment IDs repeat from one segmentation to the next.
                self._parameters().node.SetParameter("segment", "")
            self._onEdited(role)

    def _storeTicks(self) -> None:
        if not (self._showing or self._watcher.sceneIsChanging()):
            self._parameters().tick(self._ui.viewsSelector.checkedNodes())
            self._onEdited("views")

    def _storeChoice(self, name: str, index: int) -> None:
        self._store(name, CHOICES[name][index])

    def _store(self, name: str, value: object) -> None:
        if not self._showing:
            self._parameters().node.SetParameter(name, str(value))
            self._onEdited(name)
