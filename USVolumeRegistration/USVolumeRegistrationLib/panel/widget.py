"""The panel: connects the widgets to the controller, and shows its state."""

from collections.abc import Callable
from functools import partial

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from usreg import InputError
from USVolumeRegistrationLib.display.banner import Banner
from USVolumeRegistrationLib.logic import USVolumeRegistrationLogic
from USVolumeRegistrationLib.panel.controller import Controller
from USVolumeRegistrationLib.panel.form import Form
from USVolumeRegistrationLib.panel.status import Status, alignmentLine
from USVolumeRegistrationLib.panel.watcher import SceneWatcher
from USVolumeRegistrationLib.scene.alignment import UNFUSED, Alignment, alignmentOf
from USVolumeRegistrationLib.scene.fusion import checkFusion
from USVolumeRegistrationLib.scene.mosaic import checkViews
from USVolumeRegistrationLib.scene.request import Request

DRAWN_ON = {"esophagus": "ct", "ctLandmarks": "ct", "fixedLandmarks": "fixed"}


class USVolumeRegistrationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        panel = qt.QWidget()
        steps = qt.QVBoxLayout(panel)
        for step in ("Fuse", "Register", "Check", "Advanced"):
            steps.addWidget(slicer.util.loadUI(self.resourcePath(f"UI/{step}.ui")))
        steps.addStretch(1)
        self.layout.addWidget(panel)
        self.ui = ui = slicer.util.childWidgetVariables(panel)
        self.logic = USVolumeRegistrationLogic()
        self.controller = controller = Controller(self.logic, self.refresh)
        self._banner = Banner()
        self._status: Status | None = None
        self._watcher = SceneWatcher(self.refresh, controller.onNodeRemoved, controller.reset)
        self._form = Form(ui, controller.parameters, self._watcher, self._onEdited)

        ui.exampleButton.connect("clicked()", self.onExample)
        ui.registerButton.connect("clicked()", controller.register)
        ui.followButton.connect("clicked(bool)", self._onFollow)
        ui.fuseButton.connect("clicked()", controller.fuse)
        ui.stitchButton.connect("clicked()", controller.stitch)
        for role in DRAWN_ON:
            getattr(ui, f"{role}Button").connect("clicked()", partial(controller.draw, role))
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
        self.controller.views.overlay.keep(None)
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
        alignment = alignmentOf(request)
        self._showFuseStep(request, alignment)
        self._showRegisterStep(request, alignment)
        self._showWork()
        status = controller.presentStatus()
        if status and status.fusionFailed and status is not self._status:
            ui.help.collapsed = False
        self._status = status
        self._showStatus(status.overCt(alignment) if status else None)
        self._banner.show(controller.warning())
        ui.followButton.checked = bool(follower)
        ui.followButton.text = _("Stop following") if follower else _("Follow")

    def _showFuseStep(self, request: Request, alignment: Alignment | None) -> None:
        ui, obstacle = self.ui, _obstacle(checkFusion, request)
        ui.fuseButton.enabled = not obstacle
        ui.fuseHintLabel.text = obstacle or (alignmentLine(alignment) if alignment else "")
        for role, image in DRAWN_ON.items():
            getattr(ui, f"{role}Button").enabled = bool(getattr(request, image))

    def _showRegisterStep(self, request: Request, alignment: Alignment | None) -> None:
        ui, controller, obstacle = self.ui, self.controller, _obstacle(self.logic.check, request)
        ui.registerButton.enabled = not (controller.busy or obstacle)
        ui.followButton.enabled = controller.following or ui.registerButton.enabled
        unfused = alignment.origin in UNFUSED if alignment else not request.fixed
        ui.hintLabel.text = obstacle
        ui.hintLabel.visible = bool(obstacle and (request.moving or not unfused))  # Step 1 comes first.
        obstacle = _obstacle(partial(checkViews, views=controller.parameters().viewsToStitch()), request)
        ui.stitchButton.enabled = not obstacle
        ui.stitchHintLabel.text, ui.stitchHintLabel.visible = obstacle, bool(obstacle)
        ui.previewButton.enabled = bool(request.moving)
        ui.previewButton.checked = bool(controller.preview)

    def _showWork(self) -> None:
        ui, controller = self.ui, self.controller
        for widget in (ui.fusePage, ui.movingSelector, ui.stitch, ui.advanced):
            widget.enabled = not controller.busy
        ui.progress.visible = controller.busy and not controller.following
        ui.activityLabel.text = controller.activity if controller.worker.ready else _("Starting PyTorch…")
        done, ui.progressBar.maximum = controller.progress
        ui.progressBar.value = done
        ui.applyAnywayButton.visible = bool(controller.applyAnyway)
        ui.undoButton.enabled = ui.beforeButton.enabled = bool(self.logic.lastChange) and not controller.busy

    def _showStatus(self, status: Status | None) -> None:
        ui = self.ui
        ui.verdictLabel.visible = bool(status)
        ui.detailsLabel.visible = bool(status and status.details)
        if status:
            ui.verdictLabel.text, ui.detailsLabel.text = status.headline, status.details
            ui.verdictLabel.styleSheet = f"background: {status.colour}; color: white; font-weight: bold; padding: 6px;"

    def _onEdited(self, name: str) -> None:
        if name in ("style", "shown"):
            self.controller.closePreview()
        self.controller.views.onEdited(name)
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
