"""Tells the panel when the scene has changed under it."""

from collections.abc import Callable

import qt
import slicer
import vtk
from slicer.util import VTKObservationMixin


class SceneWatcher(VTKObservationMixin):
    def __init__(
        self,
        onChanged: Callable[[], None],
        onNodeRemoved: Callable[[slicer.vtkMRMLNode], None],
        onClosing: Callable[[], None],
    ) -> None:
        """Events come in bursts, and before a new node has its voxels, so `onChanged` is called once, after each."""
        super().__init__()
        self._onNodeRemoved = onNodeRemoved
        self._removals = 0
        self._tags: list[tuple[slicer.vtkMRMLNode, int]] = []
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", onChanged)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, lambda _scene, _event: onClosing())
        # The priorities put this pair around the node selectors' own observers.
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._beforeRemoval, priority=100)
        self.addObserver(scene, scene.NodeRemovedEvent, self._afterRemoval, priority=-100)
        self.addObserver(scene, scene.NodeAddedEvent, self._schedule)
        self.addObserver(scene, scene.EndBatchProcessEvent, self._schedule)

    def watch(self, nodes: list[slicer.vtkMRMLNode]) -> None:
        """Follow the content and placement of these nodes, in place of those given before."""
        for node, tag in self._tags:
            node.RemoveObserver(tag)
        events = (
            vtk.vtkCommand.ModifiedEvent,
            slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent,
            slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
        )
        self._tags = [(node, node.AddObserver(event, self._schedule)) for node in nodes for event in events]

    def sceneIsChanging(self) -> bool:
        return bool(self._removals or slicer.mrmlScene.IsBatchProcessing())

    def stop(self) -> None:
        self.removeObservers()
        self.watch([])
        self._timer.stop()

    def _schedule(self, _caller: vtk.vtkObject, _event: str) -> None:
        self._timer.start(0)

    def _beforeRemoval(self, _scene: slicer.vtkMRMLScene, _event: str) -> None:
        self._removals += 1

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _afterRemoval(self, _scene: slicer.vtkMRMLScene, _event: str, node: slicer.vtkMRMLNode) -> None:
        self._removals -= 1
        self._onNodeRemoved(node)
        self._timer.start(0)
