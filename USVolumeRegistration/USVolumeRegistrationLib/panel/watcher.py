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
        self._upheavals = 0
        self._tags: list[tuple[slicer.vtkMRMLNode, int]] = []
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", onChanged)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, lambda _scene, _event: onClosing())
        # The priorities put each pair around the node selectors' own observers, which change their nodes.
        self.addObserver(scene, scene.EndImportEvent, self._beforeUpheaval, priority=100)
        self.addObserver(scene, scene.EndImportEvent, self._afterImport, priority=-100)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._beforeUpheaval, priority=100)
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
            slicer.vtkMRMLMarkupsNode.PointPositionDefinedEvent,
            slicer.vtkMRMLMarkupsNode.PointPositionUndefinedEvent,
        )
        self._tags = [(node, node.AddObserver(event, self._schedule)) for node in nodes for event in events]

    def sceneIsChanging(self) -> bool:
        return bool(self._upheavals or slicer.mrmlScene.IsBatchProcessing())

    def stop(self) -> None:
        self.removeObservers()
        self.watch([])
        self._timer.stop()

    def _schedule(self, _caller: vtk.vtkObject, _event: str) -> None:
        self._timer.start(0)

    def _beforeUpheaval(self, _scene: slicer.vtkMRMLScene, _event: str) -> None:
        self._upheavals += 1

    def _afterImport(self, _scene: slicer.vtkMRMLScene, _event: str) -> None:
        self._upheavals -= 1
        self._timer.start(0)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _afterRemoval(self, _scene: slicer.vtkMRMLScene, _event: str, node: slicer.vtkMRMLNode) -> None:
        self._upheavals -= 1
        self._onNodeRemoved(node)
        self._timer.start(0)
