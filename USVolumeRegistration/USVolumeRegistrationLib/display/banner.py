"""A warning across every slice and 3D view, where the operator is looking."""

from typing import Any

import slicer
import vtk


class Banner:
    def __init__(self) -> None:
        self._text = ""
        self._actors: dict[vtk.vtkRenderer, vtk.vtkTextActor] = {}

    def show(self, text: str) -> None:
        """Also in views that have appeared since the last call. An empty text takes the banner down."""
        if not (text or self._text):
            return
        changed, self._text = text != self._text, text
        for view in _views():
            renderer = view.renderWindow().GetRenderers().GetFirstRenderer()
            if renderer not in self._actors:
                self._actors[renderer] = _newActor()
            actor = self._actors[renderer]
            if changed or not renderer.HasViewProp(actor):
                actor.SetInput(f" {text} ")
                renderer.AddViewProp(actor)
                view.scheduleRender()
        if not text:
            for renderer, actor in self._actors.items():
                renderer.RemoveViewProp(actor)
            self._actors.clear()


def _views() -> list[Any]:
    layout = slicer.app.layoutManager()
    if not layout:
        return []
    slices = [layout.sliceWidget(name).sliceView() for name in layout.sliceViewNames()]
    return slices + [layout.threeDWidget(n).threeDView() for n in range(layout.threeDViewCount)]


def _newActor() -> vtk.vtkTextActor:
    actor = vtk.vtkTextActor()
    actor.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()
    actor.SetPosition(0.5, 0.9)
    style = actor.GetTextProperty()
    style.SetFontSize(26)
    style.BoldOn()
    style.SetBackgroundColor(0.8, 0, 0)
    style.SetBackgroundOpacity(1)
    style.SetJustificationToCentered()
    style.SetVerticalJustificationToTop()
    return actor
