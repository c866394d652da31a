"""The surface of the CT's blood pool near the ultrasound. Its cuts through the slice views are the contours."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from usreg.reports.contour_level import contour_level
from USVolumeRegistrationLib.scene.volumes import arrayFromImage, voxelToWorld

SPACING_MM = 1.5
"""Every view cuts the surface again for each live volume, so it is kept coarse."""
BLUR_MM = 1.2
HEART_MM = 45.0
"""Within this distance of the middle of a sector there is heart, and little bone."""


def ctSurface(ct: slicer.vtkMRMLVolumeNode, middle: np.ndarray, radiusMm: float, level: int | None) -> vtk.vtkPolyData:
    """Where the CT crosses `level`, within `radiusMm` of the voxel `middle`. The surface is in the CT's voxels."""
    voxels = arrayFromImage(ct.GetImageData())[..., 0]
    spacing = np.linalg.norm(voxelToWorld(ct)[:3, :3], axis=0)
    step = np.maximum(np.round(SPACING_MM / spacing), 1).astype(int)
    low, high = ((middle + side * radiusMm / spacing).clip(0, voxels.shape[::-1]).astype(int) for side in (-1, 1))
    count = (high - low) // step
    if count.min() < 2:
        return vtk.vtkPolyData()
    box = voxels[tuple(map(slice, low[::-1], (low + count * step)[::-1]))]
    values = box.reshape(np.c_[count, step][::-1].ravel().tolist()).mean(1, dtype=np.float32).mean(2).mean(3)
    origin = low + (step - 1) / 2
    if level is None:
        first, last = (
            ((middle - origin + side * HEART_MM / spacing) / step).clip(0).astype(int)[::-1] for side in (-1, 1)
        )
        level = contour_level(values[tuple(map(slice, first, last))])

    image = vtk.vtkImageData()
    image.SetDimensions(*count)
    image.SetSpacing(*step)
    image.SetOrigin(*origin)
    image.GetPointData().SetScalars(numpy_to_vtk(values.ravel(), deep=True))
    blur = vtk.vtkImageGaussianSmooth()
    blur.SetStandardDeviations(*BLUR_MM / (spacing * step))
    blur.SetRadiusFactors(3, 3, 3)
    blur.SetInputData(image)
    surface = vtk.vtkFlyingEdges3D()
    surface.SetValue(0, level)
    surface.ComputeScalarsOff()
    surface.SetInputConnection(blur.GetOutputPort())
    ball, toMm = vtk.vtkSphere(), vtk.vtkTransform()
    toMm.Scale(*spacing)
    ball.SetTransform(toMm)
    ball.SetCenter(*middle * spacing)
    ball.SetRadius(radiusMm)
    near = vtk.vtkClipPolyData()
    near.SetClipFunction(ball)
    near.InsideOutOn()
    near.SetInputConnection(surface.GetOutputPort())
    near.Update()
    return near.GetOutput()
