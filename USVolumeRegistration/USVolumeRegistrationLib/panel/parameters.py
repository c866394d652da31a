"""The panel's choices, kept in a parameter node so that they are saved with the scene."""

import slicer

from usreg.options import DEVICES, FILTERS, METHODS
from USVolumeRegistrationLib.scene.esophagus import chooseSegment
from USVolumeRegistrationLib.scene.request import NODE_ROLES, Request
from USVolumeRegistrationLib.scene.volumes import hasVoxels

CHOICES = {
    "moves": ("ultrasound", "ct"),
    "fixedFrames": ("all", "shown"),
    "movingFrames": ("each", "all", "shown"),
    "method": METHODS,
    "filter": FILTERS,
    "device": DEVICES,
    "view": ("ct", "fixed", "fusion"),
}
"""The values of each setting that is picked from a list, default first."""
VOLUME_CLASSES = ("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode")
AIR_HU = -200
"""Only a CT has values below this."""


class Parameters:
    def __init__(self, node: slicer.vtkMRMLScriptedModuleNode) -> None:
        self.node = node

    def choice(self, name: str) -> str:
        value = self.node.GetParameter(name)
        return value if value in CHOICES[name] else CHOICES[name][0]

    def opacity(self) -> int:
        """Of the moving volume, in percent."""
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
            fromCurrentPosition=self.node.GetParameter("fromCurrentPosition") == "True",
            samePhase=self.node.GetParameter("samePhase") == "True",
        )

    def preselect(self) -> None:
        """Give each volume a role when it first appears: the first ultrasound is fixed, the newest is moving."""
        volumes = [
            node
            for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
            if node.GetClassName() in VOLUME_CLASSES and not node.GetHideFromEditors() and hasVoxels(node)
        ]
        for index, node in enumerate(volumes):
            if self.node.HasNodeReferenceID("seen", node.GetID()):
                continue
            self.node.AddNodeReferenceID("seen", node.GetID())
            request, image = self.request(), node.GetImageData()
            if node in request.nodes() or min(image.GetDimensions()) == 1:
                continue
            if image.GetScalarRange()[0] < AIR_HU:
                self.choose(ct=request.ct or node)
            elif not request.fixed:
                self.choose(fixed=node)
            elif request.moving not in volumes[index:]:
                self.choose(moving=node, movingMask=None)
