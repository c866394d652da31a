"""One registration as the user asks for it: nodes and settings."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import slicer
from slicer.i18n import tr as _

from usreg import InputError, Volume
from USVolumeRegistrationLib.scene.frames import localToWorld, probeToWorld, worldToProbe
from USVolumeRegistrationLib.scene.masks import maskFromNode
from USVolumeRegistrationLib.scene.sequences import frameCount
from USVolumeRegistrationLib.scene.volumes import (
    checkUltrasound,
    chosenFrames,
    framesInProbeFrame,
    hasVoxels,
    isFlat,
    volumeFromNode,
)

NODE_ROLES = (
    "fixed",
    "moving",
    "output",
    "ct",
    "fixedMask",
    "movingMask",
    "esophagus",
    "plan",
    "ctLandmarks",
    "fixedLandmarks",
    "secondPlane",
)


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
    """A segmentation, label map or ROI around the part to use."""
    filter: str = "bilateral"
    device: str = "auto"
    weights: str = ""
    fromCurrentPosition: bool = False
    method: str = "default"
    fixedFrames: str = "all"
    """Of a sequence: "all", as one heartbeat, or only the one "shown"."""
    movingFrames: str = "all"
    """Of a sequence: a pose for "each", one pose for "all", or only the one "shown"."""
    esophagus: slicer.vtkMRMLDisplayableNode | None = None
    """Markups, a segmentation or a label map on the CT."""
    segment: str = ""
    """The ID of the esophagus in that segmentation, where it is not obvious."""
    plan: slicer.vtkMRMLDisplayableNode | None = None
    """A path or target on the CT, to show on the ultrasound."""
    samePhase: bool = False
    """The user states that the fixed ultrasound and the CT show one cardiac phase."""
    ctLandmarks: slicer.vtkMRMLDisplayableNode | None = None
    fixedLandmarks: slicer.vtkMRMLDisplayableNode | None = None
    """Point lists that name the same places, in the same order, on the CT and on the fixed ultrasound."""
    secondPlane: slicer.vtkMRMLVolumeNode | None = None
    """The other image of a biplane view: beside the fixed one for Fuse, and beside the moving one for tracking."""

    def onCt(self) -> list[slicer.vtkMRMLDisplayableNode]:
        """The chosen nodes that were drawn on the CT, and must stay on it."""
        return list(filter(None, (self.esophagus, self.plan, self.ctLandmarks)))

    def onFixed(self) -> list[slicer.vtkMRMLDisplayableNode]:
        return list(filter(None, (self.fixedMask, self.fixedLandmarks)))

    def secondPlaneOf(self, first: slicer.vtkMRMLVolumeNode) -> slicer.vtkMRMLVolumeNode | None:
        """None unless both hold 2D images now."""
        pair = (first, self.secondPlane)
        isPair = first is not self.secondPlane and all(node and hasVoxels(node) and isFlat(node) for node in pair)
        return self.secondPlane if isPair else None

    def nodes(self) -> list[slicer.vtkMRMLNode]:
        return [node for role in NODE_ROLES if (node := getattr(self, role))]

    def check(self) -> None:
        """Raise InputError, saying what to change, if the nodes cannot be registered. Reads no voxels."""
        if not self.fixed:
            raise InputError(_("Choose the reference TEE (fixed), or load the example."))
        if hasVoxels(self.fixed) and isFlat(self.fixed):
            text = _('"{node}" is a 2D image. To register or follow, choose a 3D reference TEE (fixed), and fuse that.')
            raise InputError(text.format(node=self.fixed.GetName()))
        if not self.moving:
            raise InputError(_("Once the probe has moved, choose the new TEE (moving)."))
        if self.fixed is self.moving:
            raise InputError(_("Choose two different volumes as reference (fixed) and new TEE (moving)."))
        if self.ct in (self.fixed, self.moving):
            raise InputError(_('"{node}" is chosen both as ultrasound and as CT.').format(node=self.ct.GetName()))
        if self.ctFollows and not self.ct:
            raise InputError(_("Choose the CT that is to follow the ultrasound."))
        checkUltrasound(self.fixed)
        checkUltrasound(self.moving)
        for mask in filter(None, (self.fixedMask, self.movingMask)):
            localToWorld(mask)
        if self.tracksSequence():
            self.checkTracking()

    def tracksSequence(self) -> bool:
        return self.movingFrames == "each" and frameCount(self.moving) > 1

    def checkTracking(self) -> None:
        """Refuse the settings that the tracker would have to ignore."""
        if self.method != "default":
            raise InputError(_("Tracking frame by frame needs the default method. Choose it under Advanced."))
        if self.movingMask:
            raise InputError(_("Tracking frame by frame takes no moving mask. Use a reference mask, under Advanced."))

    def arguments(self) -> dict[str, Any]:
        """The arguments of `usreg.register`, with each volume and its mask in the frame of its probe."""
        if isFlat(self.moving):
            text = _('"{node}" is a 2D image. Those are found by Follow, or in a sequence with a pose for each frame.')
            raise InputError(text.format(node=self.moving.GetName()))
        arguments = self.settings() | {"method": self.method}
        arguments["fixed"], arguments["fixed_mask"] = _side(self.fixed, self.fixedFrames, self.fixedMask)
        arguments["moving"], arguments["moving_mask"] = _side(self.moving, self.movingFrames, self.movingMask)
        if self.fromCurrentPosition:
            arguments["initial"] = worldToProbe(self.fixed) @ probeToWorld(self.moving)
        return arguments

    def trackerArguments(self) -> dict[str, Any]:
        """The arguments of `usreg.Tracker`."""
        self.checkTracking()
        reference, mask = _side(self.fixed, self.fixedFrames, self.fixedMask)
        return self.settings() | {"reference": reference, "mask": mask}

    def framesToTrack(self) -> Iterator[tuple[Volume, Volume | None]]:
        """Each frame of the moving sequence, with its second plane if that is a sequence of the same length."""
        second = self.secondPlaneOf(self.moving)
        others = framesInProbeFrame(second) if frameCount(second) == frameCount(self.moving) else ()
        return zip_longest(framesInProbeFrame(self.moving), others)

    def settings(self) -> dict[str, Any]:
        return {"filter": self.filter, "device": self.device, "weights": self.weights or None}


def _side(
    node: slicer.vtkMRMLVolumeNode, frames: str, mask: slicer.vtkMRMLDisplayableNode | None
) -> tuple[list[Volume], Volume | None]:
    volumes = chosenFrames(node, frames)
    return volumes, maskFromNode(mask, volumeFromNode(node)).moved(worldToProbe(node)) if mask else None
