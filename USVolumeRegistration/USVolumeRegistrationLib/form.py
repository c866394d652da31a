"""Keeps the panel's inputs and the parameter node in step."""

from collections.abc import Callable
from functools import partial
from typing import Any

import slicer
from slicer.i18n import tr as _

from USVolumeRegistrationLib.parameters import CHOICES, Parameters
from USVolumeRegistrationLib.request import NODE_ROLES
from USVolumeRegistrationLib.watcher import SceneWatcher


class Form:
    def __init__(
        self, ui: Any, parameters: Callable[[], Parameters], watcher: SceneWatcher, onEdited: Callable[[str], None]
    ) -> None:
        """`onEdited` gets the name of the parameter that the user changed."""
        self._ui, self._parameters, self._watcher, self._onEdited = ui, parameters, watcher, onEdited
        self._showing = False
        labels = {
            "moves": {"ultrasound": _("New ultrasound moves to the CT"), "ct": _("CT follows the new ultrasound")},
            "filter": {"bilateral": _("Bilateral"), "nlm": _("Non-local means"), "none": _("None")},
            "device": {"auto": _("Automatic"), "cpu": _("CPU"), "cuda": _("GPU (CUDA)")},
            "view": {"ct": _("Ultrasound over CT"), "fixed": _("Moving (green) over fixed (magenta)")},
        }
        for role in NODE_ROLES:
            selector = getattr(ui, f"{role}Selector")
            selector.setMRMLScene(slicer.mrmlScene)
            selector.connect("currentNodeChanged(vtkMRMLNode*)", partial(self._storeNode, role))
        for name, values in CHOICES.items():
            box = getattr(ui, f"{name}Box")
            box.addItems([labels[name][value] for value in values])
            box.connect("currentIndexChanged(int)", partial(self._storeChoice, name))
        ui.weightsEdit.connect("currentPathChanged(QString)", partial(self._store, "weights"))
        ui.fromCurrentPositionBox.connect("toggled(bool)", partial(self._store, "fromCurrentPosition"))
        ui.opacitySlider.connect("valueChanged(int)", partial(self._store, "opacity"))

    def show(self) -> None:
        """Copy the parameter node to the inputs."""
        ui, parameters = self._ui, self._parameters()
        request = parameters.request()
        self._showing = True
        for role in NODE_ROLES:
            selector = getattr(ui, f"{role}Selector")
            if selector.currentNode() is not getattr(request, role):
                selector.setCurrentNode(getattr(request, role))
        for name, values in CHOICES.items():
            getattr(ui, f"{name}Box").currentIndex = values.index(parameters.choice(name))
        if ui.weightsEdit.currentPath != request.weights:
            ui.weightsEdit.currentPath = request.weights
        ui.fromCurrentPositionBox.checked = request.fromCurrentPosition
        ui.opacitySlider.value = parameters.opacity()
        self._showing = False

    def _storeNode(self, role: str, node: slicer.vtkMRMLNode | None) -> None:
        # A selector whose node is deleted jumps to a neighbour, which is not the user's choice.
        if not (self._showing or self._watcher.sceneIsChanging()):
            self._parameters().choose(**{role: node})
            self._onEdited(role)

    def _storeChoice(self, name: str, index: int) -> None:
        self._store(name, CHOICES[name][index])

    def _store(self, name: str, value: object) -> None:
        if not self._showing:
            self._parameters().node.SetParameter(name, str(value))
            self._onEdited(name)
