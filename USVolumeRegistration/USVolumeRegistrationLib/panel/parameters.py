"""The panel's choices, kept in a parameter node so that they are saved with the scene."""

import slicer

from usreg.options import DEVICES, FILTERS, METHODS
from USVolumeRegistrationLib.display.layers import STYLES, Look
from USVolumeRegistrationLib.scene.esophagus import chooseSegment
from USVolumeRegistrationLib.scene.placement import MOSAIC_OF
from USVolumeRegistrationLib.scene.request import NODE_ROLES, Request
from USVolumeRegistrationLib.scene.volumes import hasVoxels, isFlat

CHOICES = {
    "moves": ("ultrasound", "ct"),
    "fixedFrames": ("all", "shown"),
    "movingFrames": ("each", "all", "shown"),
    "method": METHODS,
    "filter": FILTERS,
    "device": DEVICES,
    "style": STYLES,
}
"""The values of each setting that is picked from a list, default first."""
SWITCHES = {"fromCurrentPosition": False, "samePhase": False, "probePlanes": True}
"""With their defaults."""
ROLES = (*NODE_ROLES, "shown")
"""Those of a request, and the ultrasound that the views show."""
VOLUME_CLASSES = ("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode")
AIR_HU = -200
"""Only a CT has values below this."""


class Parameters:
    def __init__(self, node: slicer.vtkMRMLScriptedModuleNode) -> None:
        self.node = node

    def choice(self, name: str) -> str:
        value = self.node.GetParameter(name)
        return value if value in CHOICES[name] else CHOICES[name][0]

    def switch(self, name: str) -> bool:
        return (self.node.GetParameter(name) or str(SWITCHES[name])) == "True"

    def level(self) -> int:
        """Of the CT's contours, in Hounsfield units. 0 leaves it to the module."""
        return int(self.node.GetParameter("level") or 0)

    def opacity(self) -> int:
        """Of the upper volume, in percent."""
        return int(self.node.GetParameter("opacity") or 50)

    def choose(self, **nodes: slicer.vtkMRMLNode | None) -> None:
        for role, node in nodes.items():
            if role in ("fixed", "ct") and node is not self.node.GetNodeReference(role):
                self.node.SetParameter("samePhase", "False")  # It was said of other images.
            self.node.SetNodeReferenceID(role, node.GetID() if node else None)

    def request(self) -> Request:
        return Request(
            **{role: self.node.GetNodeReference(role) for role in NODE_ROLES},
            ctFollows=self.choice("moves") == "ct",
            filter=self.choice("filter"),
            device=self.choice("device"),
            method=self.choice("method"),
            fixedFrames=self.choice("fixedFrames"),
            movingFrames=self.choice("movingFrames"),
            segment=chooseSegment(self.node.GetNodeReference("esophagus"), self.node.GetParameter("segment")),
            weights=self.node.GetParameter("weights"),
            fromCurrentPosition=self.switch("fromCurrentPosition"),
            samePhase=self.switch("samePhase"),
        )

    def ticked(self) -> list[slicer.vtkMRMLVolumeNode]:
        nodes = (self.node.GetNthNodeReference("views", n) for n in range(self.node.GetNumberOfNodeReferences("views")))
        return list(filter(None, nodes))

    def tick(self, nodes: list[slicer.vtkMRMLVolumeNode]) -> None:
        with slicer.util.NodeModify(self.node):
            self.node.RemoveNodeReferenceIDs("views")
            for node in nodes:
                self.node.AddNodeReferenceID("views", node.GetID())

    def viewsToStitch(self) -> list[slicer.vtkMRMLVolumeNode]:
        return [node for node in self.ticked() if node not in map(self.node.GetNodeReference, ("fixed", "ct"))]

    def look(self) -> Look | None:
        """None while the module has nothing on show."""
        shown, ct, fixed, moving = map(self.node.GetNodeReference, ("shown", "ct", "fixed", "moving"))
        if not shown:
            return None
        style = self.choice("style")
        under = fixed if fixed is not shown and (shown is moving or style == "colours") else None
        return Look(shown, None if ct is shown else ct, style, under, self.switch("probePlanes"), self.level() or None)

    def upgrade(self) -> None:
        """A scene from before there were styles has only "view". It keeps the overlay that it was saved with."""
        if self.node.GetParameter("style"):
            return
        view = self.node.GetParameter("view")
        if not (view or self.node.GetNodeReference("output")):
            self.node.SetParameter("style", STYLES[0])
            return
        self.node.SetParameter("style", "colours" if view == "fixed" else "blend")
        self.node.SetParameter("probePlanes", "False")
        self.choose(shown=self.node.GetNodeReference("fixed" if view == "fusion" else "moving"))

    def preselect(self) -> None:
        """Give each volume a role when it first appears: the first ultrasound is fixed, the newest is moving.

        A 2D image takes only a role that is free, and gives way to the volumes that appear with it. Each
        volume after the first is ticked for Stitch.
        """
        volumes = [
            node
            for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
            if node.GetClassName() in VOLUME_CLASSES and not node.GetHideFromEditors() and hasVoxels(node)
        ]
        for node in sorted(volumes, key=isFlat):
            if self.node.HasNodeReferenceID("seen", node.GetID()):
                continue
            self.node.AddNodeReferenceID("seen", node.GetID())
            request, image = self.request(), node.GetImageData()
            if node in request.nodes() or node.GetNodeReference(MOSAIC_OF):
                continue
            if image.GetScalarRange()[0] < AIR_HU:
                if not (request.ct or isFlat(node)):
                    self.choose(ct=node)
                continue
            if request.fixed and not isFlat(node):
                self.tick([*self.ticked(), node])
            if not request.fixed:
                self.choose(fixed=node)
            elif not request.moving or not (isFlat(node) or request.moving in volumes[volumes.index(node) :]):
                self.choose(moving=node, movingMask=None)
