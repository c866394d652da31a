"""Stitch: one wide volume, or one wide heartbeat, from the fixed ultrasound and further views."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from usreg import InputError, Registration, Volume
from USVolumeRegistrationLib.scene.frames import localToProbe, setParent
from USVolumeRegistrationLib.scene.placement import MOSAIC_OF
from USVolumeRegistrationLib.scene.request import Request
from USVolumeRegistrationLib.scene.sequences import Playback
from USVolumeRegistrationLib.scene.ties import Contents, addTie, contentsOf
from USVolumeRegistrationLib.scene.volumes import addVolume, checkUltrasound, chosenFrames, isFlat

Views = Sequence[slicer.vtkMRMLVolumeNode]


def checkViews(request: Request, views: Views) -> None:
    """Raise InputError, saying what to change, if `views` cannot be added to the fixed volume. Reads no voxels."""
    if not request.fixed:
        raise InputError(_("Choose the reference TEE (fixed), which the other views are added to."))
    if not views:
        raise InputError(_("Tick the views to add to the reference TEE."))
    for node in (request.fixed, *views):
        checkUltrasound(node)
        if isFlat(node):
            raise InputError(_('"{node}" is a 2D image, and only volumes are stitched.').format(node=node.GetName()))


def stitchArguments(request: Request, views: Views) -> dict[str, Any]:
    """The arguments of `usreg.stitch`, with each view in the frame of its probe."""
    checkViews(request, views)
    recordings = [chosenFrames(request.fixed, request.fixedFrames), *(chosenFrames(node, "all") for node in views)]
    return request.settings() | {"recordings": recordings}


def addMosaic(
    fixed: slicer.vtkMRMLVolumeNode,
    frames: Sequence[Volume],
    results: Sequence[Registration],
    seen: Contents | None = None,
) -> slicer.vtkMRMLScalarVolumeNode | None:
    """It lies on the fixed volume, and moves with it. A heartbeat plays in the browser of the fixed sequence.

    `results` are those of the further views, and if none is trusted nothing is added. `seen` is as for `addTie`.
    """
    if not (errorsMm := [result.expected_error_mm for result in results if result.trusted]):
        return None
    probeToLocal = np.linalg.inv(localToProbe(fixed))
    node = addVolume(frames[0].moved(probeToLocal), _("Mosaic"))
    setParent(node, fixed.GetParentTransformNode())
    node.SetNodeReferenceID(MOSAIC_OF, fixed.GetID())
    if len(frames) > 1 and (playback := Playback.of(fixed)):

        def fill(frame: Volume) -> slicer.vtkMRMLScalarVolumeNode:
            slicer.util.updateVolumeFromArray(node, frame.voxels)
            return node

        playback.alongside(node.GetName(), map(fill, frames)).drive(node)
    addTie(fixed, node, max(errorsMm), {**contentsOf(fixed, node), **(seen or {})})
    return node
