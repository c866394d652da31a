"""A second row of slice views, which shows the CT in the planes of the first."""

from functools import partial

import slicer
import vtk

from USVolumeRegistrationLib.display import planes

TWINS = {name: f"{name}+" for name in planes.PLANES}
"""The views of Slicer's "Three over three" layout. A scene saved in it opens without this module too."""


class SideBySide:
    def __init__(self) -> None:
        self._earlierLayout = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
        self._tags: list[tuple[slicer.vtkMRMLSliceNode, int]] = []
        self._copying = False

    def open(self, ct: slicer.vtkMRMLVolumeNode) -> None:
        layout = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
        if layout and layout.GetViewArrangement() != layout.SlicerLayoutThreeOverThreeView:
            self._earlierLayout = layout.GetViewArrangement()
            layout.SetViewArrangement(layout.SlicerLayoutThreeOverThreeView)
        for name in TWINS.values():
            if layers := slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode"):
                layers.SetBackgroundVolumeID(ct.GetID())
                layers.SetForegroundVolumeID(None)

    def close(self) -> None:
        """Go back to the earlier layout, unless the user has chosen another since."""
        layout = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
        if self._tags and layout and layout.GetViewArrangement() == layout.SlicerLayoutThreeOverThreeView:
            layout.SetViewArrangement(self._earlierLayout)
        self.unlink()

    def link(self) -> None:
        """Slicer's own link is for all the views of a group, and only for what the mouse does."""
        if self._tags:
            return
        for pair in TWINS.items():
            upper, lower = map(planes.sliceNode, pair)
            if upper and lower:
                planes.copy(upper, lower)
                for source, target in ((upper, lower), (lower, upper)):
                    tag = source.AddObserver(vtk.vtkCommand.ModifiedEvent, partial(self._copy, target))
                    self._tags.append((source, tag))

    def unlink(self) -> None:
        while self._tags:
            view, tag = self._tags.pop()
            view.RemoveObserver(tag)

    def _copy(self, target: slicer.vtkMRMLSliceNode, source: slicer.vtkMRMLSliceNode, _event: str) -> None:
        if not (self._copying or slicer.mrmlScene.IsBatchProcessing()):
            self._copying = True
            try:
                planes.copy(source, target)
            finally:
                self._copying = False
