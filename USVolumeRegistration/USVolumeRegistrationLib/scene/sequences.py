"""Slicer's sequences: the frames behind a proxy node, and transforms that play along with them."""

from __future__ import annotations  # The browser's class comes from a module that may load after this one.

from collections.abc import Iterable
from dataclasses import dataclass

import slicer

LOST = "USVolumeRegistration.LostFrames"
"""The attribute, on each transform sequence made here, that lists the items whose pose is only held."""


@dataclass(frozen=True)
class Playback:
    """A sequence in its browser."""

    browser: slicer.vtkMRMLSequenceBrowserNode
    sequence: slicer.vtkMRMLSequenceNode

    @classmethod
    def of(cls, proxy: slicer.vtkMRMLNode | None) -> Playback | None:
        browser = proxy and slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(proxy)
        sequence = browser and browser.GetSequenceNode(proxy)
        return cls(browser, sequence) if sequence else None

    @property
    def isResult(self) -> bool:
        return self.sequence.GetAttribute(LOST) is not None

    def frames(self) -> list[slicer.vtkMRMLNode]:
        return [self.sequence.GetNthDataNode(n) for n in range(self.sequence.GetNumberOfDataNodes())]

    def shown(self) -> int:
        """The number of the item on show. The browser counts those of its master sequence, which may be another."""
        value = self.browser.GetMasterSequenceNode().GetNthIndexValue(max(self.browser.GetSelectedItemNumber(), 0))
        return self.sequence.GetItemNumberFromIndexValue(value, False)

    def show(self, number: int) -> None:
        value = self.sequence.GetNthIndexValue(number)
        self.browser.SetPlaybackActive(False)
        self.browser.SetSelectedItemNumber(
            self.browser.GetMasterSequenceNode().GetItemNumberFromIndexValue(value, False)
        )

    def drive(self, proxy: slicer.vtkMRMLNode) -> None:
        """Join the browser, and play into `proxy`."""
        with slicer.util.NodeModify(self.browser):  # Or the browser would make a proxy of its own in between.
            self.browser.AddSynchronizedSequenceNodeID(self.sequence.GetID())
            self.browser.AddProxyNode(proxy, self.sequence, False)

    def release(self) -> None:
        """Leave the browser. The proxy stays as it is."""
        self.browser.RemoveSynchronizedSequenceNode(self.sequence.GetID())

    def alongside(self, name: str, items: Iterable[slicer.vtkMRMLNode]) -> Playback:
        """A new sequence for the same browser, with a copy of one of `items` for each item of this one."""
        sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", name)
        sequence.SetIndexName(self.sequence.GetIndexName())
        sequence.SetIndexUnit(self.sequence.GetIndexUnit())
        sequence.SetIndexType(self.sequence.GetIndexType())
        with slicer.util.NodeModify(sequence):
            for number, item in enumerate(items):
                sequence.SetDataNodeAtValue(item, self.sequence.GetNthIndexValue(number))
        return Playback(self.browser, sequence)


def frameCount(node: slicer.vtkMRMLNode | None) -> int:
    """Of the sequence that a node stands for. Any other node is one frame."""
    playback = Playback.of(node)
    return max(playback.sequence.GetNumberOfDataNodes(), 1) if playback else 1


def frameShown(node: slicer.vtkMRMLNode | None) -> int:
    playback = Playback.of(node)
    return playback.shown() if playback else 0


def playingResults() -> dict[slicer.vtkMRMLTransformNode, Playback]:
    """The transforms that a sequence made here plays into."""
    found = {node: Playback.of(node) for node in slicer.util.getNodesByClass("vtkMRMLLinearTransformNode")}
    return {node: playback for node, playback in found.items() if playback and playback.isResult}


def lostFrameIsShown() -> bool:
    return any(
        str(playback.shown()) in playback.sequence.GetAttribute(LOST).strip("[]").split(", ")
        for playback in playingResults().values()
    )
