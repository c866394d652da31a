"""An ultrasound on show: its sector, the CT's contours and the slice planes, kept up to date as it moves."""

from typing import NamedTuple

import numpy as np
import qt
import slicer
import vtk

from USVolumeRegistrationLib.display import planes
from USVolumeRegistrationLib.display.contours import ctSurface
from USVolumeRegistrationLib.display.layers import Look, showLayers
from USVolumeRegistrationLib.display.sector import Sector
from USVolumeRegistrationLib.display.side_by_side import SideBySide
from USVolumeRegistrationLib.display.surface import Surface
from USVolumeRegistrationLib.scene.frames import ancestors, isLinear
from USVolumeRegistrationLib.scene.volumes import gridOf, hasVoxels, isFlat, voxelToWorld

CONTOUR_COLOUR, SECTOR_COLOUR = (1.0, 0.55, 0.1), (0.3, 0.75, 1.0)
SLACK_MM = 20.0
"""The contours reach this much farther than is needed, so that they are not made anew for each live volume."""
SETTLE_MS = 500
"""After a jump they wait this long, since a live image in a new mode lies anywhere until it has been found."""


class _Outline(NamedTuple):
    grid: object
    sector: Sector
    hull: vtk.vtkPolyData


class _Contours(NamedTuple):
    source: object
    middle: np.ndarray
    """A voxel of the CT."""
    radiusMm: float
    surface: vtk.vtkPolyData


class Overlay:
    def __init__(self) -> None:
        self.look: Look | None = None
        self.contours = Surface("CT contours", CONTOUR_COLOUR, 0.2)
        self.sector = Surface("Ultrasound sector", SECTOR_COLOUR, 0.4)
        self._sideBySide = SideBySide()
        self._outline: _Outline | None = None
        self._contours: _Contours | None = None
        self._frame: np.ndarray | None = None
        """The sector's, as of the last update."""
        self._aimDue = False
        self._tags: list[tuple[slicer.vtkMRMLNode, int]] = []
        self._soon = qt.QTimer()  # A change to the transform tree takes several steps, and only the last counts.
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", lambda: self._update(settled=False))
        self._settling = qt.QTimer()
        self._settling.setSingleShot(True)
        self._settling.connect("timeout()", lambda: self._update())

    def show(self, look: Look | None, aim: bool) -> None:
        """Take over the views. Without `aim`, someone who is judging keeps their slices and zoom."""
        if look:
            showLayers(look)
        if look and look.isSideBySide:
            self._sideBySide.open(look.ct)
        else:
            self._sideBySide.close()
        self._aimDue = aim and bool(look)
        if not self.keep(look):
            self._update()
        if aim and look and self._outline and self._frame is not None:
            planes.aimCameras(self._frame, self._outline.sector.sizeMm(look.ultrasound))

    def keep(self, look: Look | None) -> bool:
        """Leave the layers and planes as they are, as a saved scene has them. Returns whether the look is new."""
        if look == self.look:
            return False
        if not (look and self.look and look.ultrasound is self.look.ultrasound):
            self._outline = self._frame = None
        self.look, self._aimDue = look, self._aimDue and bool(look)
        for node, tag in self._tags:
            node.RemoveObserver(tag)
        volume = slicer.vtkMRMLVolumeNode
        events = (vtk.vtkCommand.ModifiedEvent, volume.ImageDataModifiedEvent, volume.TransformModifiedEvent)
        nodes = filter(None, (look.ultrasound, look.ct) if look else ())
        self._tags = [(node, node.AddObserver(event, self._schedule)) for node in nodes for event in events]
        self._update()
        return True

    def _schedule(self, _node: slicer.vtkMRMLNode, _event: str) -> None:
        self._soon.start(0)

    def _update(self, settled: bool = True) -> None:
        self._soon.stop()
        look = self.look
        if look and look.isSideBySide:
            self._sideBySide.link()
        else:
            self._sideBySide.unlink()
        if not (look and _isUsable(look.ultrasound) and (outline := self._outlineOf(look))):
            self.sector.remove()
            self.contours.remove()
            return
        frame, sizeMm = outline.sector.frame(look.ultrasound), outline.sector.sizeMm(look.ultrasound)
        follows = look.probePlanes and not _canBeDragged(look.ultrasound)
        if self._aimDue:
            planes.aim(frame, sizeMm, tuple(planes.PLANES) if look.probePlanes else ("Red",) * isFlat(look.ultrasound))
        elif follows and self._frame is not None and not np.allclose(frame, self._frame, atol=1e-9):
            planes.carry(frame @ np.linalg.inv(self._frame))
        self._frame, self._aimDue = frame, False
        self.sector.show(outline.hull, look.ultrasound, inSlices=False)
        if look.ct and _isUsable(look.ct):
            self.contours.show(self._surfaceOf(look, frame[:, 3], sizeMm, settled), look.ct, look.hasContours)
        else:
            self.contours.remove()

    def _outlineOf(self, look: Look) -> _Outline | None:
        """Found again only on another grid, as after a change of depth or mode. A blank image keeps the last."""
        node, grid = look.ultrasound, gridOf(look.ultrasound)
        if not (self._outline and self._outline.grid == grid) and (sector := Sector.of(node)):
            self._aimDue |= bool(self._outline) and look.probePlanes
            self._outline = _Outline(grid, sector, sector.hull())
        return self._outline if self._outline and self._outline.grid == grid else None

    def _surfaceOf(self, look: Look, middle: np.ndarray, sizeMm: float, settled: bool) -> vtk.vtkPolyData:
        assert look.ct
        toWorld, known = voxelToWorld(look.ct), self._contours
        source, neededMm = (look.ct.GetID(), look.ct.GetImageData().GetMTime(), look.level), 0.55 * sizeMm
        if known and known.source == source:
            if np.linalg.norm(toWorld @ [*known.middle, 1] - middle) + neededMm <= known.radiusMm:
                return known.surface
            if not settled:
                if not self._settling.active:
                    self._settling.start(SETTLE_MS)
                return known.surface
        voxel, radiusMm = np.linalg.solve(toWorld, middle)[:3], neededMm + SLACK_MM
        self._contours = _Contours(source, voxel, radiusMm, ctSurface(look.ct, voxel, radiusMm, look.level))
        return self._contours.surface


def _canBeDragged(node: slicer.vtkMRMLVolumeNode) -> bool:
    """By a transform's handles. A view that moved along would pull the handle from under the mouse."""
    displays = (transform.GetDisplayNode() for transform in ancestors(node))
    return any(display and display.GetEditorVisibility() for display in displays)


def _isUsable(node: slicer.vtkMRMLVolumeNode) -> bool:
    return bool(slicer.mrmlScene.IsNodePresent(node)) and hasVoxels(node) and isLinear(node)
