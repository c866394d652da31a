"""What the panel's buttons do. It touches no widget."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import slicer
from slicer.i18n import tr as _

from usreg import InputError, Registration, Volume
from USVolumeRegistrationLib.display.preview import Preview
from USVolumeRegistrationLib.example import addExample
from USVolumeRegistrationLib.panel.follower import Follower
from USVolumeRegistrationLib.panel.recording import RecordingRun
from USVolumeRegistrationLib.panel.runner import Runner
from USVolumeRegistrationLib.panel.status import Status, frameNotes, planeNotes
from USVolumeRegistrationLib.scene.fusion import fusionArguments
from USVolumeRegistrationLib.scene.mosaic import addMosaic, stitchArguments
from USVolumeRegistrationLib.scene.placement import liesAsFound, outputMatrix
from USVolumeRegistrationLib.scene.request import NODE_ROLES, Request
from USVolumeRegistrationLib.scene.sequences import frameCount, frameShown
from USVolumeRegistrationLib.scene.ties import areTied, contentsOf
from USVolumeRegistrationLib.scene.volumes import volumeFromNode


class Controller(Runner):
    def register(self) -> None:
        request = self.parameters().request()
        notes = frameNotes((request.fixed, request.fixedFrames), (request.moving, request.movingFrames))
        if request.tracksSequence():
            self._track(request, notes)
            return
        seen, frame = contentsOf(request.fixed, request.moving), frameShown(request.moving)

        def arguments() -> dict[str, Any]:
            self.logic.check(request)
            return request.arguments()

        def holds() -> bool:
            sameFrame = request.movingFrames != "shown" or frameShown(request.moving) == frame
            return sameFrame and areTied(request.fixed, request.moving)

        def onDone(result: Registration) -> None:
            apply = partial(self._place, partial(self.logic.apply, seen=seen), request, result)
            self._offer(result.trusted, apply, partial(Status.ofResult, result, request, notes), holds)

        self._run(_("Registering…"), request, "register", arguments, onDone)

    def fuse(self) -> None:
        request = self.parameters().request()
        notes = frameNotes((request.fixed, request.fixedFrames)) + planeNotes(request)
        seen, holds = contentsOf(request.fixed, request.ct), partial(areTied, request.fixed, request.ct)

        def onDone(result: Registration) -> None:
            def apply() -> None:
                self.logic.applyFusion(request, result, seen)
                self.views.showFusion(result)

            self._offer(result.trusted, apply, partial(Status.ofFusion, result, notes), holds)

        self._run(_("Finding the TEE in the CT…"), request, "fuse", partial(fusionArguments, request), onDone)

    def follow(self) -> None:
        if self.busy:
            return
        request, output = self.parameters().request(), None

        def onTrusted(result: Registration) -> None:
            nonlocal output
            try:
                if output:
                    matrix = outputMatrix(request, output, result.moving_to_fixed)
                    slicer.util.updateTransformMatrixFromArray(output, matrix)
                else:
                    output = self._place(self.logic.apply, request, result)
            except InputError as error:
                self._fail(str(error))

        self._startTracking(_("Preparing the reference…"), request, lambda: follower.proceed())
        if self.worker.busy:
            self.closeFollower()
            self.follower = follower = Follower(request, self.worker, onTrusted, self._onChanged)

    def stopFollowing(self) -> None:
        if self.follower and self.follower.active:
            self.follower.stop()
            self.activity = _("Stopping…")
            self._tell(Status(_("Follow is off. The overlay no longer moves with the probe.")))

    def stitch(self) -> None:
        request, views = self.parameters().request(), self.parameters().viewsToStitch()
        names = [node.GetName() for node in views]
        seen = contentsOf(request.fixed)

        def onDone(mosaic: dict[str, Any]) -> None:
            results = mosaic["results"][1:]
            try:
                if node := addMosaic(request.fixed, mosaic["frames"], results, seen):
                    self.views.show(node, afresh=True)
            except InputError as error:
                self._fail(str(error))
            else:
                status = Status.ofMosaic(list(zip(names, results, strict=True)))
                self._tell(replace(status, holds=node and partial(areTied, request.fixed, node)))

        self._run(_("Stitching…"), request, "stitch", partial(stitchArguments, request, views), onDone)

    def draw(self, role: str) -> None:
        self.closePreview()
        self.views.draw(role)
        self._subject = self.parameters().request()
        if role == "esophagus":
            text = _("Click the esophagus on two or more slices behind the heart. Then click Fuse.")
        else:
            text = _("Click three or more places, far apart, that show on both images. Keep the same order on both.")
        self._tell(Status(_("Click in a view to place points"), text))

    def showPreview(self) -> None:
        request = self.parameters().request()

        def arguments() -> dict[str, Any]:
            return {"volume": volumeFromNode(request.moving), "filter": request.filter, "device": request.device}

        self._run(_("Filtering…"), request, "preprocess", arguments, self._onPreprocessed)

    def loadExample(self) -> None:
        self._run(_("Simulating a heart…"), None, "example", dict, self._onExample)

    def undo(self) -> None:
        self.closePreview()
        self.closeFollower()
        self.logic.undo()
        self._tell(Status(_("The last result was undone.")))

    def _track(self, request: Request, notes: list[str]) -> None:
        count = frameCount(request.moving)

        def onProgress(done: int) -> None:
            self.progress = (done, count)
            self._onChanged()

        def onDone(results: list[Registration]) -> None:
            def holds() -> bool:
                shown = frameShown(request.moving)
                return shown < count and liesAsFound(request, results[shown].moving_to_fixed)

            status = Status.ofSequence(results, notes)
            if any(result.trusted for result in results):
                apply = partial(self._place, self.logic.applySequence, request, results)
                self._apply(apply, replace(status, holds=holds))
            else:
                self._tell(status)

        run = RecordingRun(request.framesToTrack(), self.worker, onProgress, onDone, self._fail)
        self._startTracking(_("Tracking the sequence…"), request, run.proceed)

    def _startTracking(self, activity: str, request: Request, onStarted: Callable[[], None]) -> None:
        def arguments() -> dict[str, Any]:
            self.logic.check(request)
            return request.trackerArguments()

        self._run(activity, request, "startTracking", arguments, lambda _none: onStarted())

    def _place(self, apply: Callable[..., Any], request: Request, result: object) -> slicer.vtkMRMLTransformNode:
        output = apply(request, result)
        self.parameters().choose(output=output)
        self._subject = replace(request, output=output)
        self.views.show(request.moving)
        return output

    def _onPreprocessed(self, volume: Volume) -> None:
        self.preview = Preview(volume)
        self._onChanged()

    def _onExample(self, example: dict[str, Any]) -> None:
        request, parameters = addExample(example), self.parameters()
        parameters.choose(**{role: getattr(request, role) for role in NODE_ROLES})
        parameters.tick([request.moving])
        self.views.showCt()
        self._subject = parameters.request()
        details = _("Click Fuse to find the reference TEE in the CT, and then Register for the probe's new place.")
        self._tell(Status(_("Example loaded"), details))
