"""Fuse: the first alignment of the fixed ultrasound and the CT."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from usreg import InputError
from USVolumeRegistrationLib.scene.alignment import Alignment, Origin, alignmentOf
from USVolumeRegistrationLib.scene.esophagus import checkEsophagus, esophagusPoints
from USVolumeRegistrationLib.scene.frames import addTransform, ancestors, localToWorld, probeToWorld, worldToProbe
from USVolumeRegistrationLib.scene.markups import checkLandmarks, landmarksIn
from USVolumeRegistrationLib.scene.placement import CARRIES, annotations, attach, drawnOn, mosaicFamily
from USVolumeRegistrationLib.scene.request import Request
from USVolumeRegistrationLib.scene.sequences import Playback, frameCount
from USVolumeRegistrationLib.scene.volumes import checkUltrasound, checkVoxels, chosenFrames, framesInProbeFrame

type Node = slicer.vtkMRMLTransformableNode


def checkFusion(request: Request) -> None:
    """Raise InputError, saying what to change, if the nodes cannot be fused. Reads no voxels."""
    if request.ct in (None, request.fixed):
        raise InputError(_("Choose the CT. To register ultrasound alone, go on to step 2."))
    if not request.fixed:
        raise InputError(_("Choose the reference TEE (fixed): the image or volume to find in the CT."))
    checkUltrasound(request.fixed)
    if second := request.secondPlaneOf(request.fixed):
        checkUltrasound(second)
        if request.fixedFrames == "all" and frameCount(second) != frameCount(request.fixed):
            text = _('The second plane "{node}", under Advanced, needs as many frames as the reference TEE.')
            raise InputError(text.format(node=second.GetName()))
    checkVoxels(request.ct)
    localToWorld(request.ct)
    if request.esophagus:
        checkEsophagus(request.esophagus, request.segment)
    if request.ctLandmarks or request.fixedLandmarks:
        checkLandmarks(request.ctLandmarks, request.fixedLandmarks)


def fusionArguments(request: Request) -> dict[str, Any]:
    """The arguments of `jobs.fuse`, with each image in its own frame. A gated CT goes whole."""
    checkFusion(request)
    fixed, ct = request.fixed, request.ct
    us = chosenFrames(fixed, request.fixedFrames)
    arguments = {
        "us": us,
        "ct": list(framesInProbeFrame(ct)),
        "device": request.device,
        "same_phase": request.samePhase,
    }
    if second := request.secondPlaneOf(fixed):
        toFixed = worldToProbe(fixed) @ probeToWorld(second)
        arguments["secondPlane"] = [frame.moved(toFixed) for frame in chosenFrames(second, request.fixedFrames)]
    if request.esophagus:
        arguments["esophagus"] = (esophagusPoints(request.esophagus, request.segment) @ worldToProbe(ct).T)[:, :3]
    placement = worldToProbe(fixed) @ probeToWorld(ct)
    if request.fixedLandmarks:
        pairs = (request.fixedLandmarks, fixed), (request.ctLandmarks, ct)
        arguments["landmarks"] = [landmarksIn(node, worldToProbe(image)) for node, image in pairs]
    elif request.fromCurrentPosition:
        arguments["initial"] = placement
    elif not request.esophagus and alignmentOf(request) != Alignment(Origin.FORCED):
        # A search near a rejected pose would not meet the rivals for which it was rejected.
        arguments["fallback"] = placement
    return arguments


def placeFusion(request: Request, ctToFixed: np.ndarray) -> slicer.vtkMRMLLinearTransformNode:
    """Put a new transform above the side that moves. No matrix that was in the scene is written."""
    motion = probeToWorld(request.fixed) @ ctToFixed @ worldToProbe(request.ct)
    if request.ctFollows:
        side, still = _anatomySide(request), request.fixed
    else:
        side, still, motion = _ultrasoundSide(request), request.ct, np.linalg.inv(motion)
    main, *others = dict.fromkeys(_branch(node, still) for node in side)
    parentToWorld = localToWorld(main)
    played = {above for above in ancestors(main) if Playback.of(above)}  # No other node may start to play along.
    poses = {
        branch: np.linalg.solve(parentToWorld, localToWorld(branch))
        for branch in (main, *others)
        if played <= set(ancestors(branch))
    }
    matrix = np.linalg.solve(parentToWorld, motion @ parentToWorld)
    fusion = addTransform(_("CT fusion"), matrix, main.GetParentTransformNode())
    for branch, pose in poses.items():
        attach(branch, fusion, pose)
    return fusion


def _branch(node: Node, still: Node) -> Node:
    """The node, or the highest transform above it that leaves `still` alone."""
    shared = ancestors(still)
    return [above for above in (node, *ancestors(node)) if above not in shared][-1]


def _ultrasoundSide(request: Request) -> list[Node]:
    """The fixed volume, the volumes registered to it, and what was drawn on them."""
    carried = [node.GetNodeReference(CARRIES) for node in slicer.util.getNodesByClass("vtkMRMLTransformNode")]
    views = (request.fixed, *mosaicFamily(request.fixed), request.secondPlaneOf(request.fixed))
    volumes = [node for node in (*views, request.moving, *carried) if node and node is not request.ct]
    drawn = [node for volume in volumes for node in drawnOn(volume)]
    nodes = (*volumes, *drawn, *request.onFixed(), request.movingMask)
    return [node for node in nodes if node and node not in request.onCt()]


def _anatomySide(request: Request) -> list[Node]:
    ultrasound, places = _ultrasoundSide(request), (None, *ancestors(request.ct))
    drawn = [node for node in annotations() if node.GetParentTransformNode() in places and node not in ultrasound]
    return [request.ct, *request.onCt(), *drawn]
