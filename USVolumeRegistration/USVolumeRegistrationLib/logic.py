"""Registration of scene nodes, for scripts, other modules and the panel."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

import usreg
from USVolumeRegistrationLib import install
from USVolumeRegistrationLib.change import Change
from USVolumeRegistrationLib.placement import checkOutput
from USVolumeRegistrationLib.request import Request


class USVolumeRegistrationLogic(ScriptedLoadableModuleLogic):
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
        """Register in this process, and change the scene only if the result is trusted.

        `options` are the other fields of `Request`. The result is the motion between the volumes' own frames,
        without their parent transforms. Raises `usreg.InputError` for nodes that cannot be used.
        """
        request = Request(fixedNode, movingNode, transformNode, **options)
        self.check(request)
        install.ensure()
        result = usreg.register(**request.arguments())
        if result.trusted:
            self.apply(request, result)
        return result

    def check(self, request: Request) -> None:
        """Raise `usreg.InputError`, saying what to change, if the request cannot run."""
        request.check()
        checkOutput(request)

    def apply(self, request: Request, result: usreg.Registration) -> slicer.vtkMRMLLinearTransformNode:
        """Put a result in the scene, trusted or not. Returns the output transform."""
        self.check(request)
        self.lastChange = Change(request, result.moving_to_fixed)
        return self.lastChange.output

    def undo(self) -> None:
        """Take back the last `apply`."""
        change, self.lastChange = self.lastChange, None
        if change:
            change.undo()
