"""A scene that release dd33812 saved after it had tracked four frames, of which it lost the third."""

import pytest
import slicer

from Testing.slicer_module.places import relative
from Testing.stored import STORED


@pytest.fixture
def ui(host, panel):
    assert slicer.mrmlScene.ReadFromMRB(str(STORED / "scene-dd33812.mrb"), True)
    host.qapp.processEvents()
    return panel.ui


def test_the_settings_come_back(ui):
    nodes = [getattr(ui, f"{role}Selector").currentNode() for role in ("fixed", "moving", "ct", "output", "fixedMask")]
    assert [node.GetName() for node in nodes] == ["beat", "recording", "CT", "Probe motion", "box"]
    assert [box.currentIndex for box in (ui.movesBox, ui.filterBox, ui.deviceBox)] == [1, 2, 1]
    assert (ui.fromCurrentPositionBox.checked, ui.opacitySlider.value) == (True, 30)
    assert ui.weightsEdit.currentPath == "weights.safetensors"
    assert (ui.styleBox.currentText, ui.probePlanesBox.checked) == ("TEE in yellow over the CT", False)
    assert ui.opacitySlider.visible


def test_the_views_stay_as_they_were_saved(host, ui):
    green = host.model.views["Green"]
    layers = green.GetSliceCompositeNode()
    assert layers.GetBackgroundVolumeID() == ui.ctSelector.currentNode().GetID()
    assert layers.GetForegroundVolumeID() == ui.movingSelector.currentNode().GetID()
    assert green.GetSliceNode().GetOrientation() == "Coronal"
    assert green.GetSliceNode().GetSliceToRAS().GetElement(2, 3) == pytest.approx(59.779, abs=0.001)


def test_the_transform_sequence_plays_and_flags_its_lost_frame(host, ui):
    ct, moving = ui.ctSelector.currentNode(), ui.movingSelector.currentNode()
    browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(moving)
    shifts = [(3.372, 16.28, -63.596), (13.109, 18.564, -61.384), (13.109, 18.564, -61.384), (12.476, 19.04, -60.438)]
    for number, shift in enumerate(shifts):
        browser.SetSelectedItemNumber(number)
        assert relative(ct, moving)[:3, 3] == pytest.approx(shift, abs=0.01)
        assert host.banner() == ("TRACKING LOST" if number == 2 else "")
