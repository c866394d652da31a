"""An applied registration, which can be looked behind and undone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import slicer

from USVolumeRegistrationLib.scene.frames import setParent
from USVolumeRegistrationLib.scene.placement import CARRIES
from USVolumeRegistrationLib.scene.sequences import Playback, playingResults

Parents = dict[slicer.vtkMRMLTransformableNode, slicer.vtkMRMLTransformNode | None]


@dataclass(frozen=True)
class _State:
    parents: Parents
    playing: dict[slicer.vtkMRMLTransformNode, Playback]
    matrix: np.ndarray
    carries: str | None

    @classmethod
    def of(cls, output: slicer.vtkMRMLTransformNode | None) -> "_State":
        nodes = slicer.util.getNodesByClass("vtkMRMLTransformableNode")
        parents = {node: node.GetParentTransformNode() for node in nodes}
        if not output:
            return cls(parents, playingResults(), np.eye(4), None)
        matrix = slicer.util.arrayFromTransformMatrix(output)
        return cls(parents, playingResults(), matrix, output.GetNodeReferenceID(CARRIES))


class Change:
    """Runs `place`, which fills `output` or returns a new transform, and remembers only what that altered."""

    def __init__(
        self, output: slicer.vtkMRMLTransformNode | None, place: Callable[[], slicer.vtkMRMLTransformNode]
    ) -> None:
        self._before = before = _State.of(output)
        self.output = place()
        self._after = after = _State.of(self.output)
        self.added = [node for node in after.parents if node not in before.parents]
        """The nodes that `undo` removes."""
        self.added += [playback.sequence for playback in {*after.playing.values()} - {*before.playing.values()}]
        self._moved = [node for node, parent in before.parents.items() if after.parents[node] is not parent]
        self.showingBefore = False

    def showBefore(self, before: bool) -> None:
        if before == self.showingBefore:
            return
        self.showingBefore = before
        if before:  # Follow goes on writing the output after it is placed.
            self._after = replace(self._after, matrix=slicer.util.arrayFromTransformMatrix(self.output))
        state, other = (self._before, self._after) if before else (self._after, self._before)
        present = slicer.mrmlScene.IsNodePresent
        for node, playback in other.playing.items() - state.playing.items():
            if Playback.of(node) == playback:
                playback.release()
        moved = [node for node in self._moved if present(node)]
        for node in moved:  # Slicer refuses a cycle, even a passing one.
            setParent(node, None)
        for node in moved:
            setParent(node, state.parents[node] if present(state.parents[node]) else None)
        slicer.util.updateTransformMatrixFromArray(self.output, state.matrix)
        self.output.SetNodeReferenceID(CARRIES, state.carries)
        for node, playback in state.playing.items() - other.playing.items():
            if all(map(present, (node, playback.browser, playback.sequence))):
                playback.drive(node)

    def undo(self) -> None:
        self.showBefore(True)
        for node in filter(slicer.mrmlScene.IsNodePresent, self.added):
            slicer.mrmlScene.RemoveNode(node)
