"""One registration as the user asks for it: nodes and settings."""

from dataclasses import dataclass
from typing import Any

import slicer
from slicer.i18n import tr as _

from usreg import InputError
from USVolumeRegistrationLib.frames import localToWorld, probeToWorld, worldToProbe
from USVolumeRegistrationLib.masks import maskFromNode
from USVolumeRegistrationLib.volumes import checkUltrasound, volumeFromNode

NODE_ROLES = ("fixed", "moving", "output", "ct", "fixedMask", "movingMask")


@dataclass(frozen=True)
class Request:
    fixed: slicer.vtkMRMLVolumeNode
    moving: slicer.vtkMRMLVolumeNode
    output: slicer.vtkMRMLLinearTransformNode | None = None
    """Created if None."""
    ct: slicer.vtkMRMLVolumeNode | None = None
    """A CT that is fused with the fixed volume."""
    ctFollows: bool = False
    """Move the CT to the moving volume, and not the moving volume to the CT."""
    fixedMask: slicer.vtkMRMLDisplayableNode | None = None
    movingMask: slicer.vtkMRMLDisplayableNode | None = None
    """A segmentation or ROI around the part to use."""
    filter: str = "bilateral"
    device: str = "auto"
    weights: str = ""
    fromCurrentPosition: bool = False

    def nodes(self) -> list[slicer.vtkMRMLNode]:
        return [node for role in NODE_ROLES if (node := getattr(self, role))]

    def check(self) -> None:
        """Raise InputError, saying what to change, if the nodes cannot be registered. Reads no voxels."""
        if not self.fixed:
            raise InputError(_("Choose the fixed ultrasound, or load the example."))
        if not self.moving:
            raise InputError(_("Choose the moving ultrasound: the volume taken after the probe moved."))
        if self.fixed is self.moving:
            raise InputError(_("Choose two different volumes as fixed and moving."))
        if self.ct in (self.fixed, self.moving):
            raise InputError(_('"{node}" is chosen both as ultrasound and as CT.').format(node=self.ct.GetName()))
        if self.ctFollows and not self.ct:
            raise InputError(_("Choose the CT that is to follow the ultrasound."))
        checkUltrasound(self.fixed)
        checkUltrasound(self.moving)
        for mask in filter(None, (self.fixedMask, self.movingMask)):
            localToWorld(mask)

    def arguments(self) -> dict[str, Any]:
        """The arguments of `usreg.register`, with each volume and its mask in the frame of its probe."""
        arguments: dict[str, Any] = {"filter": self.filter, "device": self.device, "weights": self.weights or None}
        for name, node, mask in (("fixed", self.fixed, self.fixedMask), ("moving", self.moving, self.movingMask)):
            volume = volumeFromNode(node)
            arguments[name] = volume.moved(worldToProbe(node))
            if mask:
                arguments[f"{name}_mask"] = maskFromNode(mask, volume).moved(worldToProbe(node))
        if self.fromCurrentPosition:
            arguments["initial"] = worldToProbe(self.fixed) @ probeToWorld(self.moving)
        return arguments
