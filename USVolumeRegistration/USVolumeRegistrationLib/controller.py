"""What the panel's buttons do, and the state that the panel shows. It touches no widget."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from subprocess import CalledProcessError
from typing import Any

import slicer
from slicer.i18n import tr as _

from usreg import InputError, Registration, Volume
from USVolumeRegistrationLib import install, views
from USVolumeRegistrationLib.example import addExample
from USVolumeRegistrationLib.logic import USVolumeRegistrationLogic
from USVolumeRegistrationLib.parameters import Parameters
from USVolumeRegistrationLib.preview import Preview
from USVolumeRegistrationLib.request import NODE_ROLES, Request
from USVolumeRegistrationLib.status import Status, frameNotes
from USVolumeRegistrationLib.volumes import volumeFromNode
from USVolumeRegistrationLib.worker import Worker


class Controller:
    def __init__(self, logic: USVolumeRegistrationLogic, onChanged: Callable[[], None]) -> None:
        self.logic, self._onChanged = logic, onChanged
        self.worker = Worker(onReady=onChanged, onError=self._fail)
        self.status: Status | None = None
        self.activity = ""
        """What the worker was last asked to do."""
        self.applyAnyway: Callable[[], None] | None = None
        """Set while an untrusted result waits."""
        self.preview: Preview | None = None
        self._subject: Request | None = None
        """The request that the running job or the status is about."""

    def parameters(self) -> Parameters:
        return Parameters(self.logic.getParameterNode())

    def warmUp(self) -> None:
        if not self.worker.running and not install.missing():
            self.worker.start(self.parameters().choice("device"))

    def register(self) -> None:
        request = self.parameters().request()

        def arguments() -> dict[str, Any]:
            self.logic.check(request)
            return request.arguments()

        onDone = partial(self._onRegistered, request, frameNotes(request))
        self._run(_("Registering…"), request, "register", arguments, onDone)

    def showPreview(self) -> None:
        request = self.parameters().request()

        def arguments() -> dict[str, Any]:
            return {"volume": volumeFromNode(request.moving), "filter": request.filter, "device": request.device}

        self._run(_("Filtering…"), request, "preprocess", arguments, self._onPreprocessed)

    def closePreview(self) -> None:
        preview, self.preview = self.preview, None
        if preview:
            preview.close()

    def loadExample(self) -> None:
        self._run(_("Simulating a heart…"), None, "example", dict, self._onExample)

    def cancel(self, why: str = "") -> None:
        if self.worker.busy:
            self.worker.stop()
            self.warmUp()
            self._tell(Status(_("Cancelled. Nothing was moved."), why))

    def undo(self) -> None:
        self.closePreview()
        self.logic.undo()
        self._tell(Status(_("The last registration was undone.")))

    def reset(self) -> None:
        """Let go of the scene, which is about to close."""
        self.cancel()
        self.closePreview()
        self.logic.lastChange = self.status = self.applyAnyway = self._subject = None

    def onNodeRemoved(self, node: slicer.vtkMRMLNode) -> None:
        if self.worker.busy and self._subject and node in self._subject.nodes():
            self.cancel(_('"{node}" was deleted.').format(node=node.GetName()))
        if self.logic.lastChange and node is self.logic.lastChange.output:
            self.logic.lastChange = None

    def followScene(self) -> None:
        """Take up new volumes, and drop a verdict or preview that is not about the present choices."""
        if not self.worker.busy:
            self.parameters().preselect()
            if self._subject and self._subject != self.parameters().request():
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
        if self.worker.busy:
            return
        self.closePreview()
        self.status = self.applyAnyway = None
        self.activity, self._subject = activity, subject
        try:
            if not self.worker.running:
                install.ensure()
            self.worker.submit(job, arguments(), onDone, self.parameters().choice("device"))
        except CalledProcessError:
            self._fail(_("pip could not install the Python packages. Check the network; the error log has details."))
        except (InputError, OSError, RuntimeError) as error:
            self._fail(str(error))
        self._onChanged()

    def _onRegistered(self, request: Request, notes: list[str], result: Registration) -> None:
        apply = partial(self._apply, request, notes, result)
        if result.trusted:
            apply()
        else:
            self._tell(Status.ofResult(result, False, notes), applyAnyway=apply)

    def _apply(self, request: Request, notes: list[str], result: Registration) -> None:
        try:
            output = self.logic.apply(request, result)
        except InputError as error:  # The transform tree changed while the child worked.
            self._fail(str(error))
            return
        self.parameters().choose(output=output)
        self._subject = replace(request, output=output)
        views.showOverlay(self.parameters())
        self._tell(Status.ofResult(result, True, notes))

    def _onPreprocessed(self, volume: Volume) -> None:
        self.preview = Preview(volume)
        self._onChanged()

    def _onExample(self, example: dict[str, Any]) -> None:
        request, parameters = addExample(example), self.parameters()
        parameters.choose(**{role: getattr(request, role) for role in NODE_ROLES})
        slicer.util.setSliceViewerLayers(foreground=None)  # So that the views are fitted afresh.
        views.showOverlay(parameters)
        self._subject = parameters.request()
        details = _("The probe has moved since the CT was fused, so the two no longer line up. Click Register.")
        self._tell(Status(_("Example loaded"), details))

    def _fail(self, text: str) -> None:
        self._tell(Status.ofError(text))

    def _tell(self, status: Status, applyAnyway: Callable[[], None] | None = None) -> None:
        self.status, self.applyAnyway = status, applyAnyway
        if self._subject != self.parameters().request():  # The choices changed meanwhile; the news must still be seen.
            self.applyAnyway = self._subject = None
        self._onChanged()
