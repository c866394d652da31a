"""The preprocessed volume, shown for as long as the user wants to look at it."""

import slicer
from slicer.i18n import tr as _

from usreg import Volume
from USVolumeRegistrationLib.scene.volumes import addVolume


class Preview:
    """Takes over the slice views with a temporary node, and gives them back on `close`."""

    def __init__(self, volume: Volume) -> None:
        views = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
        self._layers = {view: (view.GetBackgroundVolumeID(), view.GetForegroundVolumeID()) for view in views}
        self.node = addVolume(volume, _("{node} preprocessed").format(node=volume.name))
        self.node.HideFromEditorsOn()
        self.node.SaveWithSceneOff()
        self.node.GetDisplayNode().SaveWithSceneOff()
        slicer.util.setSliceViewerLayers(background=self.node, foreground=None)

    def close(self) -> None:
        for view, (background, foreground) in self._layers.items():
            view.SetBackgroundVolumeID(background)
            view.SetForegroundVolumeID(foreground)
        for node in filter(slicer.mrmlScene.IsNodePresent, (self.node.GetDisplayNode(), self.node)):
            slicer.mrmlScene.RemoveNode(node)
