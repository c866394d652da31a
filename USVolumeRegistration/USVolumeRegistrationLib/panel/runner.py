"""The job that is running, and what the panel and the views must say about it. It touches no widget."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from subprocess import CalledProcessError
from typing import Any

import slicer
from slicer.i18n import tr as _

from usreg import InputError
from USVolumeRegistrationLib import install
from USVolumeRegistrationLib.display.preview import Preview
from USVolumeRegistrationLib.logic import USVolumeRegistrationLogic
from USVolumeRegistrationLib.panel.follower import Follower
from USVolumeRegistrationLib.panel.parameters import Parameters
from USVolumeRegistrationLib.panel.status import BAD, Status
from USVolumeRegistrationLib.panel.views import Views
from USVolumeRegistrationLib.process.worker import Worker
from USVolumeRegistrationLib.scene.markups import stopPlacing
from USVolumeRegistrationLib.scene.request import Request
from USVolumeRegistrationLib.scene.sequences import lostFrameIsShown


class Runner:
    def __init__(self, logic: USVolumeRegistrationLogic, onChanged: Callable[[], None]) -> None:
        self.logic, self._onChanged = logic, onChanged
        self.worker = Worker(onReady=onChanged, onError=self._fail)
        self.views = Views(self.parameters)
        self.status: Status | None = None
        self.activity = ""
        """What the worker was last asked to do."""
        self.progress = (0, 0)
        """Frames done and frames in all, or zeros where there is nothing to count."""
        self.applyAnyway: Callable[[], None] | None = None
        """Set while an untrusted result waits."""
        self.preview: Preview | None = None
        self.follower: Follower | None = None
        """Kept after it stops, for its warning."""
        self._subject: Request | None = None
        """The request that the running job or the status is about."""

    @property
    def following(self) -> bool:
        return bool(self.follower and self.follower.active)

    @property
    def busy(self) -> bool:
        return self.worker.busy or self.following

    def parameters(self) -> Parameters:
        return Parameters(self.logic.getParameterNode())

    def warning(self) -> str:
        """What the views must say about an overlay that is not to be relied on."""
        if self.follower and (text := self.follower.warning()):
            return text
        return _("TRACKING LOST") if lostFrameIsShown() else ""

    def presentStatus(self) -> Status | None:
        if self.follower and self.follower.active:
            return self.follower.status()
        peeking = self.logic.lastChange and self.logic.lastChange.showingBefore
        return self.status if peeking or not self.status else self.status.unlessOutdated()

    def warmUp(self) -> None:
        if not self.worker.running and not install.missing():
            self.worker.start(self.parameters().choice("device"))

    def closePreview(self) -> None:
        preview, self.preview = self.preview, None
        if preview:
            preview.close()

    def closeFollower(self) -> None:
        follower, self.follower = self.follower, None
        if follower:
            follower.close()

    def cancel(self, why: str = "") -> None:
        if self.following:
            self._fail(why)
        elif self.worker.busy:
            self.worker.stop()
            self.warmUp()
            self._tell(Status(_("Cancelled. Nothing was moved."), why))

    def reset(self) -> None:
        """Let go of the scene, which is about to close."""
        if self.follower:
            self.follower.stop()
        self.closeFollower()
        self.cancel()
        self.closePreview()
        self.views.overlay.keep(None)
        self.logic.lastChange = self.status = self.applyAnyway = self._subject = None

    def onNodeRemoved(self, node: slicer.vtkMRMLNode) -> None:
        if self.logic.lastChange and node is self.logic.lastChange.output:
            self.logic.lastChange = None
        if self.busy and self._subject and node in self._subject.nodes():
            self.cancel(_('"{node}" was deleted.').format(node=node.GetName()))

    def followScene(self) -> None:
        """Take up new volumes, and drop a verdict, warning or preview that is not about the present choices."""
        self.parameters().upgrade()
        self.views.keep()
        if not self.busy:
            self.parameters().preselect()
            request = self.parameters().request()
            if self.follower and self.follower.node is not request.moving:
                self.closeFollower()
            if self._subject and self._subject != request:
                self.closePreview()
                self.status = self.applyAnyway = self._subject = None

    def _run(
        self,
        activity: str,
        subject: Request | None,
        job: str,
        arguments: Callable[[], dict[str, Any]],
        onDone: Callable[[Any], None],
    ) -> None:
        if self.busy:
            return
        self.closePreview()
        stopPlacing()
        self.status = self.applyAnyway = None
        self.activity, self._subject, self.progress = activity, subject, (0, 0)
        try:
            if not self.worker.running:
                install.ensure()
            self.worker.start(self.parameters().choice("device"))
            self.worker.send(job, arguments(), onDone)
        except CalledProcessError:
            self._fail(_("pip could not install the Python packages. Check the network; the error log has details."))
        except (InputError, OSError, RuntimeError) as error:
            self._fail(str(error))
        self._onChanged()

    def _offer(
        self, trusted: bool, apply: Callable[[], object], status: Callable[[bool], Status], holds: Callable[[], bool]
    ) -> None:
        """Apply a trusted result, and hold back any other. `status` takes whether it was applied."""
        accept = partial(self._apply, apply, replace(status(True), holds=holds))
        if trusted:
            accept()
        else:
            self._tell(status(False), applyAnyway=accept)

    def _apply(self, apply: Callable[[], object], status: Status) -> None:
        try:
            apply()
        except InputError as error:  # The transform tree changed while the child worked.
            self._fail(str(error))
        else:
            self.closeFollower()
            self._tell(status)

    def _fail(self, text: str) -> None:
        if self.follower and self.follower.active:
            self.follower.stop(failed=True)
            self._tell(Status(_("Follow has stopped. Do not rely on the overlay."), text, BAD))
        else:
            self._tell(Status.ofError(text))

    def _tell(self, status: Status, applyAnyway: Callable[[], None] | None = None) -> None:
        self.status, self.applyAnyway = status, applyAnyway
        if self._subject != self.parameters().request():  # The choices changed meanwhile; the news must still be seen.
            self.applyAnyway = self._subject = None
        self._onChanged()
