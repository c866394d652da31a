"""Where nodes lie, measured through Slicer's own transforms and not through the extension's."""

import numpy as np
import slicer
import vtk
from slicer import util

TOLERANCE_MM = 1.0
FUSION_MM = 2.0


def rigid(degrees, axis, shift):
    transform = vtk.vtkTransform()
    transform.Translate(*shift)
    transform.RotateWXYZ(degrees, *axis)
    return util.arrayFromVTKMatrix(transform.GetMatrix())


A, B, C = rigid(40, (1, 2, 3), (30, -20, 55)), rigid(110, (0, 1, -1), (-80, 5, 12)), rigid(-25, (1, 0, 0), (7, 60, 0))


def to_world(node):
    matrix = vtk.vtkMatrix4x4()
    assert slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(node.GetParentTransformNode(), None, matrix)
    return util.arrayFromVTKMatrix(matrix)


def relative(a, b):
    """From the frame of node b to that of node a."""
    return np.linalg.solve(to_world(a), to_world(b))


def same_place(a, b):
    return np.allclose(a, b, atol=1e-3)


def snapshot():
    """Everything that a registration could alter."""
    return (
        {
            node.GetID(): node.GetTransformNodeID()
            for node in util.getNodesByClass("vtkMRMLTransformableNode")
            if node.GetSaveWithScene()
        },
        {
            node.GetID(): util.arrayFromTransformMatrix(node).round(9).tolist()
            for node in util.getNodesByClass("vtkMRMLLinearTransformNode")
            if not node.GetHideFromEditors()
        },
    )
