"""The panel: connects the widgets to the controller, and shows its state."""

from functools import partial

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from usreg import InputError
from USVolumeRegistrationLib import views
from USVolumeRegistrationLib.controller import Controller
from USVolumeRegistrationLib.form import Form
from USVolumeRegistrationLib.logic import USVolumeRegistrationLogic
from USVolumeRegistrationLib.request import Request
from USVolumeRegistrationLib.watcher import SceneWatcher


class USVolumeRegistrationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        panel = slicer.util.loadUI(self.resourcePath("UI/USVolumeRegistration.ui"))
        self.layout.addWidget(panel)
        self.ui = ui = slicer.util.childWidgetVariables(panel)
        self.logic = USVolumeRegistrationLogic()
        self.controller = controller = Controller(self.logic, self.refresh)
        self._watcher = SceneWatcher(self.refresh, controller.onNodeRemoved, controller.reset)
        self._form = Form(ui, controller.parameters, self._watcher, self._onEdited)

        ui.exampleButton.connect("clicked()", self.onExample)
        ui.registerButton.connect("clicked()", controller.register)
        ui.cancelButton.connect("clicked()", lambda: controller.cancel())
        ui.applyAnywayButton.connect("clicked()", self._onApplyAnyway)
        ui.undoButton.connect("clicked()", controller.undo)
        ui.previewButton.connect("clicked(bool)", self._onPreview)
        # Held and not toggled, so that the scene is never left, or saved, in the wrong alignment.
        ui.beforeButton.connect("pressed()", partial(self._showBefore, True))
        ui.beforeButton.connect("released()", partial(self._showBefore, False))
        self.refresh()

    def enter(self) -> None:
        self.controller.warmUp()
        self.refresh()

    def exit(self) -> None:
        self.controller.closePreview()

    def cleanup(self) -> None:
        self._watcher.stop()
        self.controller.worker.stop()

    def onExample(self) -> None:
        self.controller.loadExample()

    def refresh(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            return
        ui, controller = self.ui, self.controller
        controller.followScene()
        self._form.show()
        request, busy, status = controller.parameters().request(), controller.worker.busy, controller.status
        volumes = slicer.util.getNodesByClass("vtkMRMLVolumeNode")
        self._watcher.watch([self.logic.getParameterNode(), *request.nodes(), *volumes])
        obstacle = self._obstacle(request)

        for widget in (ui.exampleButton, ui.inputs, ui.advanced):
            widget.enabled = not busy
        ui.registerButton.enabled = not (busy or obstacle)
        if busy:
            ui.hintLabel.text = controller.activity if controller.worker.ready else _("Starting PyTorch…")
        else:
            ui.hintLabel.text = obstacle
        ui.hintLabel.visible = bool(busy or obstacle)
        ui.progress.visible = busy
        ui.previewButton.enabled = bool(request.moving)
        ui.previewButton.checked = bool(controller.preview)
        ui.verdictLabel.visible = bool(status)
        ui.detailsLabel.visible = bool(status and status.details)
        if status:
            ui.verdictLabel.text, ui.detailsLabel.text = status.headline, status.details
            ui.verdictLabel.styleSheet = f"background: {status.colour}; color: white; font-weight: bold; padding: 6px;"
        ui.applyAnywayButton.visible = bool(controller.applyAnyway)
        ui.undoButton.enabled = ui.beforeButton.enabled = bool(self.logic.lastChange) and not busy

    def _obstacle(self, request: Request) -> str:
        try:
            self.logic.check(request)
        except InputError as error:
            return str(error)
        return ""

    def _onEdited(self, name: str) -> None:
        if name == "view":
            self.controller.closePreview()
            views.showOverlay(self.controller.parameters())
        elif name == "opacity":
            views.showOpacity(self.controller.parameters())
        self.refresh()

    def _onApplyAnyway(self) -> None:
        if self.controller.applyAnyway:
            self.controller.applyAnyway()

    def _onPreview(self, checked: bool) -> None:
        if checked:
            self.controller.showPreview()
        else:
            self.controller.closePreview()

    def _showBefore(self, before: bool) -> None:
        if self.logic.lastChange:
            self.logic.lastChange.showBefore(before)
