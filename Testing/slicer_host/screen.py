"""Views as Slicer's own displayable managers fill them: with the cuts of models, markups and the 3D scene.

Only `picture` needs OpenGL, which Mesa's EGL gives without a display.
"""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from Testing.slicer_host.data_model import VIEW_PIXELS

SLICE_MANAGERS = ("vtkMRMLModelSliceDisplayableManager", "vtkMRMLMarkupsDisplayableManager")
THREE_D_MANAGERS = ("vtkMRMLCameraDisplayableManager", "vtkMRMLModelDisplayableManager")


class Screen:
    """A context manager for a slice view, or for the view "3D"."""

    def __init__(self, model, name):
        self._logic = model.views.get(name)
        self.renderer, self._window = vtk.vtkRenderer(), vtk.vtkEGLRenderWindow()
        self._window.SetOffScreenRendering(True)
        self._window.SetSize(VIEW_PIXELS, VIEW_PIXELS)
        self._window.AddRenderer(self.renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self._window)
        self._group = slicer.vtkMRMLDisplayableManagerGroup()
        self._group.SetRenderer(self.renderer)
        for className in SLICE_MANAGERS if self._logic else THREE_D_MANAGERS:
            manager = getattr(slicer, className)()
            manager.SetMRMLApplicationLogic(model.application)
            self._group.AddDisplayableManager(manager)
        self._group.SetMRMLDisplayableNode(self._logic.GetSliceNode() if self._logic else model.threeD)

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self._group.SetMRMLDisplayableNode(None)

    def cuts(self, colour):
        """(n, 3) world points of the lines that a slice view draws in a colour."""
        points = [np.empty((0, 3))]
        for actor in self.renderer.GetActors2D():
            if actor.GetVisibility() and np.allclose(actor.GetProperty().GetColor(), colour):
                actor.GetMapper().GetInputAlgorithm().Update()
                if (lines := actor.GetMapper().GetInput()).GetNumberOfPoints():
                    points.append(vtk_to_numpy(lines.GetPoints().GetData()))
        to_world = slicer.util.arrayFromVTKMatrix(self._logic.GetSliceNode().GetXYToRAS())
        return np.concatenate(points) @ to_world[:3, :3].T + to_world[:3, 3]

    def picture(self, *props):
        """RGB rows from the top, with `props` on top of the view."""
        if self._logic:
            mapper, image = vtk.vtkImageMapper(), vtk.vtkActor2D()
            mapper.SetInputConnection(self._logic.GetImageDataConnection())
            mapper.SetColorWindow(255)
            mapper.SetColorLevel(127.5)
            image.SetMapper(mapper)
            image.SetLayerNumber(-1)
            image.GetProperty().SetDisplayLocationToBackground()
            self.renderer.GetViewProps().InsertItem(-1, image)
        else:
            self.renderer.ResetCameraClippingRange()
        for prop in props:
            self.renderer.AddViewProp(prop)
        self._window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self._window)
        grab.ReadFrontBufferOff()
        grab.Update()
        pixels = vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars())
        return pixels.reshape(VIEW_PIXELS, VIEW_PIXELS, 3)[::-1].copy()
