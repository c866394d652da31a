"""Where the slice views cut, and where the 3D view looks from."""

import numpy as np
import slicer

PLANES = {
    "Red": np.eye(4),
    "Green": np.array([[0, 0, 1, 0], [0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1.0]]),
    "Yellow": np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]]),
}
"""In a sector's frame: the two planes through the beam, with the probe at the top, and the plane across it."""
MARGIN = 1.15
CAMERA = np.array([1.1, 0.5, 2.4])
"""In a sector's frame, and in lengths of the sector."""


def sliceNode(name: str) -> slicer.vtkMRMLSliceNode | None:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")


def aim(frame: np.ndarray, sizeMm: float, probePlanes: tuple[str, ...]) -> None:
    """Fill the views with a sector. Those that are named show the probe's planes, and the others the patient's."""
    for name, plane in PLANES.items():
        if view := sliceNode(name):
            with slicer.util.NodeModify(view):
                view.SetOrientationToDefault()
                toWorld = frame @ plane if name in probePlanes else _toWorld(view)
                toWorld[:, 3] = frame[:, 3]
                _place(view, toWorld, MARGIN * sizeMm / max(min(view.GetDimensions()[:2]), 1), (0, 0, 0))


def aimCameras(frame: np.ndarray, sizeMm: float) -> None:
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        camera.SetFocalPoint(frame[:3, 3])
        camera.SetPosition((frame @ [*CAMERA * sizeMm, 1])[:3])
        camera.SetViewUp(frame[:3, 1])
        camera.ResetClippingRange()


def carry(motion: np.ndarray) -> None:
    """Move the views with the probe. Someone who has scrolled, turned or zoomed them keeps what they chose."""
    for view in filter(None, map(sliceNode, PLANES)):
        view.GetSliceToRAS().DeepCopy((motion @ _toWorld(view)).ravel())
        view.UpdateMatrices()


def copy(source: slicer.vtkMRMLSliceNode, target: slicer.vtkMRMLSliceNode) -> None:
    """Show the same plane at the same scale."""
    with slicer.util.NodeModify(target):
        mmPerPixel = source.GetFieldOfView()[0] / max(source.GetDimensions()[0], 1)
        _place(target, _toWorld(source), mmPerPixel, source.GetXYZOrigin())


def _toWorld(view: slicer.vtkMRMLSliceNode) -> np.ndarray:
    return slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())


def _place(view: slicer.vtkMRMLSliceNode, toWorld: np.ndarray, mmPerPixel: float, pan: tuple[float, ...]) -> None:
    width, height, _count = view.GetDimensions()
    view.GetSliceToRAS().DeepCopy(toWorld.ravel())
    view.SetXYZOrigin(*pan)
    view.SetFieldOfView(width * mmPerPixel, height * mmPerPixel, view.GetFieldOfView()[2])
    view.UpdateMatrices()
