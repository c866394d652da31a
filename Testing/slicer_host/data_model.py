"""The real part: an MRML scene with the module logics and slice pipelines of a running Slicer."""

import atexit

import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

VIEW_PIXELS = 360


class DataModel:
    def __init__(self, folder):
        self.scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self.application = slicer.vtkSlicerApplicationLogic()
        self.application.SetMRMLScene(self.scene)
        self.application.SetTemporaryPath(str(folder))
        (folder / "share/ColorFiles").mkdir(parents=True)
        self.application.SetHomeDirectory(str(folder))
        self.application.SetShareDirectory("share")
        cache, io = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(folder / "cache"))
        io.SetCacheManager(cache)
        self.scene.SetDataIOManager(io)
        self.logics = {
            "Colors": slicer.vtkSlicerColorLogic(),
            "Volumes": slicer.vtkSlicerVolumesLogic(),
            "Transforms": slicer.vtkSlicerTransformLogic(),
            "Sequences": slicer.vtkSlicerSequencesLogic(),
            "Markups": slicer.vtkSlicerMarkupsLogic(),
            "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
        }
        for name, logic in self.logics.items():
            self._connect(logic)
            self.application.SetModuleLogic(name, logic)
        self.views, self.sliceLogics = {}, vtk.vtkCollection()
        for event in (self.scene.NodeAddedEvent, self.scene.EndBatchProcessEvent):
            self.scene.AddObserver(event, self._addSliceLogics)
        self.layout = self._connect(slicer.vtkMRMLLayoutLogic())
        self.layout.GetLayoutNode().SetViewArrangement(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        self.threeD = self.scene.GetFirstNodeByClass("vtkMRMLViewNode")
        camera = slicer.vtkMRMLCameraNode()
        camera.SetLayoutName(self.threeD.GetLayoutName())
        self.camera = self.scene.AddNode(camera)
        # Python frees the logics in any order, and a view that still shows a volume would call a freed one.
        atexit.register(self.scene.Clear, 0)

    def _addSliceLogics(self, _scene, _event):
        """As the layout manager does for each slice view that a layout or a scene brings."""
        for node in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            if node.GetLayoutName() not in self.views and not self.scene.IsBatchProcessing():
                logic = self.views[node.GetLayoutName()] = slicer.vtkMRMLSliceLogic()
                logic.SetSliceNode(node)
                self._connect(logic)
                logic.ResizeSliceNode(VIEW_PIXELS, VIEW_PIXELS)
                self.sliceLogics.AddItem(logic)

    def _connect(self, logic):
        logic.SetMRMLApplicationLogic(self.application)
        logic.SetMRMLScene(self.scene)
        return logic

    def render(self, name):
        """What a slice view shows, as RGB rows from the top."""
        source = self.views[name].GetImageDataConnection().GetProducer()
        source.Update()
        image = source.GetOutputDataObject(0)
        width, height, _ = image.GetDimensions()
        return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(height, width, -1)[::-1, :, :3].copy()
