"""The panel: connects the widgets to the controller, and shows its state."""

from collections.abc import Callable
from functools import partial

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from usreg import InputError
from USVolumeRegistrationLib.logic import USVolumeRegistrationLogic
from USVolumeRegistrationLib.panel import views
from USVolumeRegistrationLib.panel.banner import Banner
from USVolumeRegistrationLib.panel.controller import Controller
from USVolumeRegistrationLib.panel.form import Form
from USVolumeRegistrationLib.panel.status import Status
from USVolumeRegistrationLib.panel.watcher import SceneWatcher
from USVolumeRegistrationLib.scene.alignment import alignmentOf
from USVolumeRegistrationLib.scene.fusion import checkFusion
from USVolumeRegistrationLib.scene.request import Request


class USVolumeRegistrationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        panel = slicer.util.loadUI(self.resourcePath("UI/USVolumeRegistration.ui"))
        self.layout.addWidget(panel)
        self.ui = ui = slicer.util.childWidgetVariables(panel)
        self.logic = USVolumeRegistrationLogic()
        self.controller = controller = Controller(self.logic, self.refresh)
        self._banner = Banner()
        self._watcher = SceneWatcher(self.refresh, controller.onNodeRemoved, controller.reset)
        self._form = Form(ui, controller.parameters, self._watcher, self._onEdited)

        ui.exampleButton.connect("clicked()", self.onExample)
        ui.registerButton.connect("clicked()", controller.register)
        ui.followButton.connect("clicked(bool)", self._onFollow)
        ui.fuseButton.connect("clicked()", controller.fuse)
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
        self.controller.closeFollower()
        self.controller.worker.stop()
        self._banner.show("")

    def onExample(self) -> None:
        self.controller.loadExample()

    def refresh(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            return
        ui, controller = self.ui, self.controller
        controller.followScene()
        self._form.show()
        request = controller.parameters().request()
        follower = controller.follower if controller.following else None
        # While following, the follower's own tick refreshes the panel, and not every volume that arrives.
        watched = [] if follower else [*request.nodes(), *slicer.util.getNodesByClass("vtkMRMLVolumeNode")]
        self._watcher.watch([self.logic.getParameterNode(), *watched])
        self._showActions(request)
        status = follower.status() if follower else controller.status
        self._showStatus(status.overCt(alignmentOf(request)) if status else None)
        self._banner.show(controller.warning())
        ui.followButton.checked = bool(follower)
        ui.followButton.text = _("Stop following") if follower else _("Follow")

    def _showActions(self, request: Request) -> None:
        ui, controller = self.ui, self.controller
        busy, following = controller.busy, controller.following
        for widget in (ui.exampleButton, ui.inputs, ui.fusion, ui.advanced):
            widget.enabled = not busy
        obstacle = _obstacle(self.logic.check, request)
        ui.registerButton.enabled = not (busy or obstacle)
        ui.followButton.enabled = following or ui.registerButton.enabled
        waiting = busy and not following
        if waiting:
            ui.hintLabel.text = controller.activity if controller.worker.ready else _("Starting PyTorch…")
        else:
            ui.hintLabel.text = obstacle
        ui.hintLabel.visible = bool(waiting or obstacle)
        ui.progress.visible = waiting
        done, ui.progressBar.maximum = controller.progress
        ui.progressBar.value = done

        obstacle = _obstacle(checkFusion, request)
        ui.fuseButton.enabled = not obstacle
        ui.fuseHintLabel.text, ui.fuseHintLabel.visible = obstacle, bool(obstacle)
        ui.previewButton.enabled = bool(request.moving)
        ui.previewButton.checked = bool(controller.preview)
        ui.applyAnywayButton.visible = bool(controller.applyAnyway)
        ui.undoButton.enabled = ui.beforeButton.enabled = bool(self.logic.lastChange) and not busy

    def _showStatus(self, status: Status | None) -> None:
        ui = self.ui
        ui.verdictLabel.visible = bool(status)
        ui.detailsLabel.visible = bool(status and status.details)
        if status:
            ui.verdictLabel.text, ui.detailsLabel.text = status.headline, status.details
            ui.verdictLabel.styleSheet = f"background: {status.colour}; color: white; font-weight: bold; padding: 6px;"

    def _onEdited(self, name: str) -> None:
        if name == "view":
            self.controller.closePreview()
            views.showOverlay(self.controller.parameters())
        elif name == "opacity":
            views.showOpacity(self.controller.parameters())
        elif name == "plan":
            views.showPlan(self.controller.parameters())
        self.refresh()

    def _onFollow(self, checked: bool) -> None:
        if checked:
            self.controller.follow()
        else:
            self.controller.stopFollowing()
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


def _obstacle(check: Callable[[Request], None], request: Request) -> str:
    try:
        check(request)
    except InputError as error:
        return str(error)
    return ""
