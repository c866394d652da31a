"""An applied registration, which can be looked behind and undone."""

from dataclasses import dataclass

import numpy as np
import slicer

from USVolumeRegistrationLib.frames import setParent
from USVolumeRegistrationLib.placement import CARRIES, place
from USVolumeRegistrationLib.request import Request

Parents = dict[slicer.vtkMRMLTransformableNode, slicer.vtkMRMLTransformNode | None]


@dataclass(frozen=True)
class _State:
    parents: Parents
    matrix: np.ndarray
    carries: str | None

    @classmethod
    def of(cls, output: slicer.vtkMRMLTransformNode | None) -> "_State":
        nodes = slicer.util.getNodesByClass("vtkMRMLTransformableNode")
        parents = {node: node.GetParentTransformNode() for node in nodes}
        if not output:
            return cls(parents, np.eye(4), None)
        return cls(parents, slicer.util.arrayFromTransformMatrix(output), output.GetNodeReferenceID(CARRIES))


class Change:
    """Places a result in the scene, and remembers only what that altered."""

    def __init__(self, request: Request, movingToFixed: np.ndarray) -> None:
        self._before = before = _State.of(request.output)
        self.output = place(request, movingToFixed)
        self._after = after = _State.of(self.output)
        self._added = [node for node in after.parents if node not in before.parents]
        self._moved = [node for node, parent in before.parents.items() if after.parents[node] is not parent]

    def showBefore(self, before: bool) -> None:
        state = self._before if before else self._after
        present = slicer.mrmlScene.IsNodePresent
        moved = [node for node in self._moved if present(node)]
        for node in moved:  # Slicer refuses a cycle, even a passing one.
            setParent(node, None)
        for node in moved:
            setParent(node, state.parents[node] if present(state.parents[node]) else None)
        slicer.util.updateTransformMatrixFromArray(self.output, state.matrix)
        self.output.SetNodeReferenceID(CARRIES, state.carries)

    def undo(self) -> None:
        self.showBefore(True)
        for node in filter(slicer.mrmlScene.IsNodePresent, self._added):
            slicer.mrmlScene.RemoveNode(node)
