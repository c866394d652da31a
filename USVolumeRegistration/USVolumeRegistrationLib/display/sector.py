"""Where an ultrasound's sector lies in its grid, and which way the probe looks along it."""

from dataclasses import dataclass

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from USVolumeRegistrationLib.scene.placement import MOSAIC_OF
from USVolumeRegistrationLib.scene.volumes import arrayFromImage, hasVoxels, isFlat, voxelToWorld

SAMPLES = 48
"""Along each side. The outline is for looking at, and is made while Slicer waits."""
CLEAR_FAN = 0.04
"""Sectors widen two or three times as much. Anything else, such as a scanner's screen, is shown as it is stored."""


@dataclass(frozen=True)
class Sector:
    points: np.ndarray
    """(n, 3) voxels with an echo, as (i, j, k), row by row."""
    low: np.ndarray
    high: np.ndarray
    """The corners of the box around them."""
    axes: np.ndarray
    """3x3. Its columns are the grid's axes that run across the image and along the beam, and then the third."""

    @classmethod
    def of(cls, node: slicer.vtkMRMLVolumeNode) -> "Sector | None":
        """None for a blank image. Scanners lay the grid along the probe, so the beam is one of its axes."""
        size = np.array(node.GetImageData().GetDimensions())
        step = np.maximum(size // SAMPLES, 1)
        if isFlat(node):
            step[size.argmin()] = size.min()  # Of two planes, the first.
        voxels = arrayFromImage(node.GetImageData())[:: step[2], :: step[1], :: step[0]]
        points = np.argwhere((voxels[..., :3] > voxels.min()).any(-1))[:, ::-1] * step
        if len(points) < SAMPLES:
            return None
        if (first := node.GetNodeReference(MOSAIC_OF)) and hasVoxels(first) and (narrow := cls.of(first)):
            return cls(points, points.min(0), points.max(0), narrow.axes)  # A mosaic may be widest at the probe.
        offsets = (points - points.mean(0)) * node.GetSpacing()
        squares = np.square(offsets).sum(1, keepdims=True)
        widening = (offsets * (squares - np.square(offsets))).mean(0) / squares.mean() ** 1.5  # Zero across the beam.
        if abs(widening).max() < CLEAR_FAN:
            widening = np.eye(3)[np.flatnonzero(step < size)[-1]]
        beam = int(abs(widening).argmax())
        across, third = sorted({0, 1, 2} - {beam}, key=lambda axis: (step[axis] == size[axis], axis))
        axes = np.eye(3)[:, [across, beam, third]] * (1, np.copysign(1, widening[beam]), 1)
        return cls(points, points.min(0), points.max(0), axes)

    def frame(self, node: slicer.vtkMRMLVolumeNode) -> np.ndarray:
        """A rigid frame in world space, in the middle of the sector: x runs across, and y up towards the probe."""
        toWorld = voxelToWorld(node)
        across, beam, _third = (toWorld[:3, :3] @ self.axes).T
        up, normal = -beam / np.linalg.norm(beam), np.cross(beam, across)
        normal /= np.linalg.norm(normal)
        frame = np.eye(4)
        frame[:3, :3] = np.c_[np.cross(up, normal), up, normal]
        frame[:, 3] = toWorld @ [*(self.low + self.high) / 2, 1]
        return frame

    def sizeMm(self, node: slicer.vtkMRMLVolumeNode) -> float:
        """The longest side of the box around it."""
        return float(((self.high - self.low) * np.linalg.norm(voxelToWorld(node)[:3, :3], axis=0)).max())

    def hull(self) -> vtk.vtkPolyData:
        """The convex surface around it, in voxels."""
        directions = np.random.default_rng(0).normal(size=(400, 3))
        newRow = np.diff(self.points[:, 1:], axis=0).any(1)
        ends = self.points[np.r_[True, newRow] | np.r_[newRow, True]]
        outermost = ends[np.unique((directions @ ends.T).argmax(1))]
        faces = self.axes[:, 2] * [[-0.5], [0.5]]  # Which give a 2D image a thickness.
        cloud, points = vtk.vtkPolyData(), vtk.vtkPoints()
        points.SetData(numpy_to_vtk((outermost[:, None] + faces).reshape(-1, 3), deep=True))
        cloud.SetPoints(points)
        solid, surface = vtk.vtkDelaunay3D(), vtk.vtkDataSetSurfaceFilter()
        solid.SetOffset(100)  # A smaller one leaves dents.
        solid.SetInputData(cloud)
        surface.SetInputConnection(solid.GetOutputPort())
        surface.Update()
        return surface.GetOutput()
