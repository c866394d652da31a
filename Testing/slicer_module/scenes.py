"""Nodes for tests, and scenes with a known answer."""

import numpy as np
import slicer
import vtk
from slicer import util

from Testing.slicer_module.places import A, relative, to_world
from usreg.simulation import mean_error_mm


def add(class_name, name=""):
    return slicer.mrmlScene.AddNewNodeByClass(class_name, name)


def add_volume(volume, name, class_name=None):
    return util.addVolumeFromArray(volume.voxels, volume.voxel_to_world, name, class_name)


def add_sequence(volumes, name):
    """Returns the proxy volume and its browser."""
    sequence, browser = add("vtkMRMLSequenceNode", name), add("vtkMRMLSequenceBrowserNode")
    for number, volume in enumerate(volumes):
        frame = add_volume(volume, "frame")
        sequence.SetDataNodeAtValue(frame, f"{number / 10:g}")
        slicer.mrmlScene.RemoveNode(frame)
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.SetSelectedItemNumber(0)
    return browser.GetProxyNode(sequence), browser


def add_markups(class_name, points, name):
    node = add(class_name, name)
    node.CreateDefaultDisplayNodes()
    util.updateMarkupsControlPointsFromArray(node, np.asarray(points, float))
    return node


def add_transform(matrix=None, *children, name="transform"):
    node = add("vtkMRMLLinearTransformNode", name)
    util.updateTransformMatrixFromArray(node, np.eye(4) if matrix is None else matrix)
    for child in children:
        child.SetAndObserveTransformNodeID(node.GetID())
    return node


def add_warp(child, name="warp"):
    spline, points = vtk.vtkThinPlateSplineTransform(), vtk.vtkPoints()
    for point in np.eye(4)[:, :3] * 50:
        points.InsertNextPoint(point)
    spline.SetBasisToR()
    spline.SetSourceLandmarks(points)
    spline.SetTargetLandmarks(points)
    node = add("vtkMRMLTransformNode", name)
    node.SetAndObserveTransformToParent(spline)
    child.SetAndObserveTransformNodeID(node.GetID())
    return node


def add_segmentation(selected, reference, name="segmentation"):
    node = add("vtkMRMLSegmentationNode", name)
    node.SetReferenceImageGeometryParameterFromVolumeNode(reference)
    segment = node.GetSegmentation().AddEmptySegment()
    util.updateSegmentBinaryLabelmapFromArray(selected.astype(np.uint8), node, segment, reference)
    return node


def add_roi(centre, size):
    node = add("vtkMRMLMarkupsROINode", "box")
    node.SetCenter(*centre)
    node.SetSize(*size)
    return node


class Story:
    """A CT fused with the fixed volume by a manual transform, and a moving volume from after the probe moved."""

    def __init__(self, pair, ct):
        self.pair = pair
        self.ct = add_volume(ct.moved(np.linalg.inv(A)), "CT")
        self.fusion = add_transform(A, self.ct, name="fusion")
        self.fixed, self.moving = add_volume(pair.fixed, "reference"), add_volume(pair.moving, "new")

    def error_mm(self, moving=None):
        """Of the overlay of the two ultrasound volumes in world space."""
        return self.pair.error_mm(np.linalg.solve(to_world(self.fixed), to_world(moving or self.moving)))

    def fusion_error_mm(self, moving=None):
        """Of the overlay of the moving volume and the CT in world space."""
        return self.pair.error_mm(A @ np.linalg.solve(to_world(self.ct), to_world(moving or self.moving)))

    def fuse_by_moving_the_ultrasound(self):
        """The other way to fuse by hand: the CT has no transform, and both ultrasound volumes share one."""
        self.ct.SetAndObserveTransformNodeID(None)
        util.updateTransformMatrixFromArray(self.fusion, np.linalg.inv(A))
        for node in (self.fixed, self.moving):
            node.SetAndObserveTransformNodeID(self.fusion.GetID())

    def spoil_moving(self):
        """Leave speckle alone in the sector, so that there is no right answer."""
        voxels = self.pair.moving.voxels
        noise = np.random.default_rng(0).rayleigh(50, voxels.shape).clip(1, 255).astype(np.uint8)
        util.updateVolumeFromArray(self.moving, noise * (voxels > 0))


class Beating:
    """A CT that counts as fused with a reference heartbeat. The tests add the later frames."""

    def __init__(self, reference, frames, ct):
        self.reference, self.frames = reference, frames
        self.ct = add_volume(ct.moved(np.linalg.inv(A)), "CT")
        self.fusion = add_transform(A, self.ct, name="fusion")
        self.fixed, self.fixed_browser = add_sequence(reference, "beat")

    def add_recording(self, name="recording"):
        return add_sequence([frame.volume for frame in self.frames], name)

    def error_mm(self, moving, number):
        """Of the overlay of the CT and `moving`, which shows frame `number`."""
        return mean_error_mm(self.reference[0], A @ relative(self.ct, moving), self.frames[number].moving_to_fixed)
