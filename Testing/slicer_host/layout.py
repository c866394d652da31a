"""Stands in for the layout manager and its views. Each view has a real renderer, which is never drawn."""

from collections import defaultdict
from types import SimpleNamespace

import vtk


class View:
    def __init__(self):
        self._renderers = vtk.vtkRendererCollection()
        self._renderers.AddItem(vtk.vtkRenderer())
        self.drawn = []
        """The text actors as of the last render that was asked for."""
        self._due = False

    def renderWindow(self):
        return SimpleNamespace(GetRenderers=lambda: self._renderers)

    def scheduleRender(self):
        self._due = True

    def texts(self):
        if self._due:
            self.drawn, self._due = list(self._renderers.GetFirstRenderer().GetViewProps()), False
        return [actor.GetInput().strip() for actor in self.drawn]


class LayoutManager:
    threeDViewCount = 1

    def __init__(self, model):
        self._model = model
        self.views = defaultdict(View)

    def mrmlSliceLogics(self):
        return self._model.sliceLogics

    def sliceViewNames(self):
        return tuple(self._model.views)

    def sliceWidget(self, name):
        return SimpleNamespace(sliceView=lambda: self.views[name])

    def threeDWidget(self, index):
        return SimpleNamespace(threeDView=lambda: [self.views["3D"]][index])
