"""Registration of scene nodes, for scripts, other modules and the panel."""

from functools import partial
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

import usreg
from USVolumeRegistrationLib import install
from USVolumeRegistrationLib.scene.change import Change
from USVolumeRegistrationLib.scene.fusion import checkFusion, fusionArguments, placeFusion
from USVolumeRegistrationLib.scene.mosaic import Views, addMosaic, stitchArguments
from USVolumeRegistrationLib.scene.placement import checkOutput, place, placeSequence
from USVolumeRegistrationLib.scene.request import Request
from USVolumeRegistrationLib.scene.sequences import frameCount
from USVolumeRegistrationLib.scene.ties import Contents, addTie


class USVolumeRegistrationLogic(ScriptedLoadableModuleLogic):
    """`fuse`, `register`, `track` and `stitch` run in this process, and change the scene only for a trusted result.

    Their `options` are the other fields of `Request`. Results are motions between the volumes' own frames, without
    their parent transforms. They raise `usreg.InputError` for nodes that cannot be used.
    """

    def __init__(self) -> None:
        super().__init__()
        self.lastChange: Change | None = None

    def register(
        self,
        fixedNode: slicer.vtkMRMLVolumeNode,
        movingNode: slicer.vtkMRMLVolumeNode,
        transformNode: slicer.vtkMRMLLinearTransformNode | None = None,
        **options: Any,
    ) -> usreg.Registration:
        """One motion between two volumes, or between the whole sequences that they stand for."""
        request = Request(fixedNode, movingNode, transformNode, **options)
        self.check(request)
        install.ensure()
        result = usreg.register(**request.arguments())
        if result.trusted:
            self.apply(request, result)
        return result

    def track(
        self,
        fixedNode: slicer.vtkMRMLVolumeNode,
        movingNode: slicer.vtkMRMLVolumeNode,
        transformNode: slicer.vtkMRMLLinearTransformNode | None = None,
        **options: Any,
    ) -> list[usreg.Registration]:
        """A motion for each frame of the sequence that `movingNode` stands for, as a transform sequence."""
        request = Request(fixedNode, movingNode, transformNode, movingFrames="each", **options)
        self.check(request)
        if not request.tracksSequence():
            raise usreg.InputError(_('"{node}" is not part of a sequence.').format(node=movingNode.GetName()))
        install.ensure()
        from USVolumeRegistrationLib.process import jobs  # It needs torch.

        tracking = jobs.Tracking()
        tracking.start(**request.trackerArguments())
        results = [tracking.update(*images)["result"] for images in request.framesToTrack()]
        if any(result.trusted for result in results):
            self.applySequence(request, results)
        return results

    def fuse(
        self, ultrasoundNode: slicer.vtkMRMLVolumeNode, ctNode: slicer.vtkMRMLVolumeNode, **options: Any
    ) -> usreg.Registration:
        """Find a 2D or 3D ultrasound in a CT, with nothing given, or from an `esophagus` or landmarks."""
        request = Request(ultrasoundNode, None, ct=ctNode, **options)
        arguments = fusionArguments(request)
        install.ensure()
        from USVolumeRegistrationLib.process import jobs  # It needs torch.

        result = jobs.fuse(**arguments)
        if result.trusted:
            self.applyFusion(request, result)
        return result

    def stitch(
        self, fixedNode: slicer.vtkMRMLVolumeNode, viewNodes: Views, **options: Any
    ) -> tuple[slicer.vtkMRMLScalarVolumeNode | None, tuple[usreg.Registration, ...]]:
        """A mosaic around `fixedNode`, or None if no view fits, and a result for each of `viewNodes`."""
        arguments = stitchArguments(Request(fixedNode, None, **options), viewNodes)
        install.ensure()
        mosaic = usreg.stitch(**arguments)
        results = mosaic.registrations[1:]
        return addMosaic(fixedNode, mosaic.frames, results), results

    def check(self, request: Request) -> None:
        """Raise `usreg.InputError`, saying what to change, if the request cannot run."""
        request.check()
        checkOutput(request)

    def apply(
        self, request: Request, result: usreg.Registration, seen: Contents | None = None
    ) -> slicer.vtkMRMLLinearTransformNode:
        """Put a result in the scene, trusted or not. Returns the output transform. `seen` is as for `addTie`."""
        self.check(request)
        self.lastChange = Change(request.output, partial(place, request, result.moving_to_fixed))
        self.lastChange.added.append(addTie(request.fixed, request.moving, _errorMm(result), seen))
        return self.lastChange.output

    def applySequence(self, request: Request, results: list[usreg.Registration]) -> slicer.vtkMRMLLinearTransformNode:
        self.check(request)
        if frameCount(request.moving) != len(results):
            raise usreg.InputError(_("The sequence changed while it was being tracked."))
        self.lastChange = Change(request.output, partial(placeSequence, request, results))
        return self.lastChange.output

    def applyFusion(
        self, request: Request, result: usreg.Registration, seen: Contents | None = None
    ) -> slicer.vtkMRMLLinearTransformNode:
        checkFusion(request)
        self.lastChange = Change(None, partial(placeFusion, request, result.moving_to_fixed))
        self.lastChange.added.append(addTie(request.fixed, request.ct, _errorMm(result), seen))
        return self.lastChange.output

    def undo(self) -> None:
        """Take back the last result that was applied."""
        change, self.lastChange = self.lastChange, None
        if change:
            change.undo()


def _errorMm(result: usreg.Registration) -> float | None:
    return result.expected_error_mm if result.trusted else None
