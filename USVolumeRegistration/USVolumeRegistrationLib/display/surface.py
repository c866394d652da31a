"""A model that stays on a volume, and is neither listed nor saved."""

import numpy as np
import slicer
import vtk

from USVolumeRegistrationLib.scene.frames import setParent
from USVolumeRegistrationLib.scene.volumes import voxelToLocal


class Surface:
    def __init__(self, name: str, colour: tuple[float, float, float], opacity: float) -> None:
        self._name, self._colour, self._opacity = name, colour, opacity
        self.node: slicer.vtkMRMLModelNode | None = None
        self._display: slicer.vtkMRMLModelDisplayNode | None = None
        self._shape: vtk.vtkPolyData | None = None
        self._toLocal = np.eye(4)

    def show(self, shape: vtk.vtkPolyData, volume: slicer.vtkMRMLVolumeNode, inSlices: bool) -> None:
        """`shape` is in the voxels of `volume`. A call that changes nothing costs next to nothing."""
        if not (self.node and self._display and slicer.mrmlScene.IsNodePresent(self.node)):
            self.remove()
            self.node, self._display = self._add()
        toLocal = voxelToLocal(volume)
        if shape is not self._shape or not np.array_equal(toLocal, self._toLocal):
            self._shape, self._toLocal = shape, toLocal
            transform, placed = vtk.vtkTransform(), vtk.vtkTransformPolyDataFilter()
            transform.SetMatrix(toLocal.ravel())
            placed.SetTransform(transform)
            placed.SetInputData(shape)
            if shape.GetNumberOfPoints():  # The filter logs an error for an empty shape.
                placed.Update()
            self.node.SetAndObserveMesh(placed.GetOutput())
        if self.node.GetParentTransformNode() is not volume.GetParentTransformNode():
            setParent(self.node, volume.GetParentTransformNode())
        self._display.SetVisibility2D(inSlices)

    def remove(self) -> None:
        nodes, self.node, self._display, self._shape = (self.node, self._display), None, None, None
        for node in nodes:
            if node and slicer.mrmlScene.IsNodePresent(node):
                slicer.mrmlScene.RemoveNode(node)

    def _add(self) -> tuple[slicer.vtkMRMLModelNode, slicer.vtkMRMLModelDisplayNode]:
        model, display = slicer.vtkMRMLModelNode(), slicer.vtkMRMLModelDisplayNode()
        model.SetName(self._name)
        model.SelectableOff()  # Or a point placed in the 3D view would stick to it.
        display.SetColor(*self._colour)
        display.SetOpacity(self._opacity)
        display.SetAmbient(0.25)
        display.SetBackfaceCulling(False)
        display.SetBackfaceColorHSVOffset(0, 0, 0)
        display.SetSliceIntersectionThickness(2)
        for node in (display, model):
            node.HideFromEditorsOn()
            node.SaveWithSceneOff()
            slicer.mrmlScene.AddNode(node)
        model.SetAndObserveDisplayNodeID(display.GetID())
        return model, display
