"""The panel, driven by its widgets, with the work done in a real child process."""

import re
from pathlib import Path

import numpy as np
import pytest
import slicer
from PySide6 import QtWidgets
from slicer import util

import usreg
from Testing.slicer_host import sample_data
from Testing.slicer_module.places import TOLERANCE_MM, B, C, relative, rigid, same_place, snapshot, to_world
from Testing.slicer_module.scenes import add_transform, add_volume
from usreg.options import METHODS
from usreg.simulation import probe_movement
from USVolumeRegistrationLib.display.layers import STYLES


def layers(host):
    view = host.model.views["Red"].GetSliceCompositeNode()
    return view.GetBackgroundVolumeID(), view.GetForegroundVolumeID(), view.GetForegroundOpacity()


def test_one_click_lines_the_ct_up_again(host, panel, story):
    ui = panel.ui
    host.click(ui.registerButton)
    assert story.fusion_error_mm() < TOLERANCE_MM
    assert ui.outputSelector.currentNode() is story.moving.GetParentTransformNode()
    assert layers(host) == (story.moving.GetID(), None, 0.5)
    assert ui.verdictLabel.visible
    assert ui.verdictLabel.text.startswith("Trusted")
    assert all(word in ui.detailsLabel.text for word in ("turned 2", "Expected error", "overlap", "Took"))
    assert not ui.applyAnywayButton.visible

    later = add_volume(story.pair.moving.moved(C), "later")
    host.qapp.processEvents()
    assert not ui.verdictLabel.visible
    host.click(ui.registerButton)
    assert story.pair.error_mm(to_world(later) @ C) < TOLERANCE_MM


def test_an_offset_in_a_header_is_not_shown_as_motion(host, panel, story):
    def shift_mm():
        host.click(panel.ui.registerButton)
        return float(re.search(r"shifted ([\d.]+) mm", panel.ui.detailsLabel.text)[1])

    middle = story.pair.fixed.voxel_to_world @ [*(np.array(story.pair.fixed.voxels.shape[::-1]) - 1) / 2, 1]
    true_mm = np.linalg.norm(story.pair.moving_to_fixed @ middle - middle)
    assert shift_mm() == pytest.approx(true_mm, abs=0.5)
    add_volume(story.pair.moving.moved(rigid(0, (1, 0, 0), (0, 100, 600))), "in table coordinates")
    assert shift_mm() == pytest.approx(true_mm, abs=0.5)


def test_the_echo_never_dims_the_ct(host, panel, story):
    panel.ui.styleBox.currentIndex = STYLES.index("blend")
    host.click(panel.ui.registerButton)
    overlay = host.model.render("Red").astype(int)
    panel.ui.opacitySlider.value = 0
    added = overlay - host.model.render("Red")
    assert added.min() >= -1
    assert added.max() > 50


def test_the_ct_follows_when_asked(host, panel, story):
    panel.ui.movesBox.currentIndex = 1
    host.click(panel.ui.registerButton)
    assert story.fusion_error_mm() < TOLERANCE_MM
    assert same_place(to_world(story.moving), np.eye(4))


def test_before_and_undo(host, panel, story):
    ui, before, error_before = panel.ui, snapshot(), story.fusion_error_mm()
    assert not ui.undoButton.enabled
    host.click(ui.registerButton)
    ui.beforeButton.native.pressed.emit()
    assert story.fusion_error_mm() == error_before
    ui.beforeButton.native.released.emit()
    assert story.fusion_error_mm() < TOLERANCE_MM
    host.click(ui.undoButton)
    assert snapshot() == before
    assert not ui.undoButton.enabled
    assert "undone" in ui.verdictLabel.text


def test_an_untrusted_result_changes_nothing_until_it_is_applied_anyway(host, panel, story):
    story.spoil_moving()
    ui, before, views = panel.ui, snapshot(), layers(host)
    host.click(ui.registerButton)
    assert (snapshot(), layers(host)) == (before, views)
    assert ui.verdictLabel.text.startswith("Not trusted")
    assert ui.applyAnywayButton.visible
    host.click(ui.applyAnywayButton)
    assert story.moving.GetParentTransformNode() is ui.outputSelector.currentNode() is not None
    assert ui.verdictLabel.text.startswith("Not trusted, but applied")
    assert not ui.applyAnywayButton.visible


def test_apply_anyway_is_withdrawn_when_the_choices_change(host, panel, story):
    story.spoil_moving()
    host.click(panel.ui.registerButton)
    panel.ui.movingSelector.setCurrentNode(add_volume(story.pair.moving, "other"))
    assert not panel.ui.applyAnywayButton.visible


def test_bad_input_is_a_message_and_the_child_stays_warm(host, panel, story):
    host.qapp.processEvents()
    panel.ui.weightsEdit.currentPath = "/nowhere/mine.safetensors"
    host.click(panel.ui.registerButton)
    assert "mine.safetensors" in panel.ui.detailsLabel.text
    assert story.moving.GetParentTransformNode() is None
    assert panel.controller.worker.ready


def test_the_thesis_method_runs_from_the_panel(host, panel, story):
    host.qapp.processEvents()
    panel.ui.methodBox.currentIndex = METHODS.index("thesis")
    host.click(panel.ui.registerButton)
    assert panel.ui.verdictLabel.text.startswith("Not trusted")
    host.click(panel.ui.applyAnywayButton)
    expected = usreg.register(story.pair.fixed, story.pair.moving, method="thesis").moving_to_fixed
    assert story.error_mm() == pytest.approx(story.pair.error_mm(expected), abs=0.05)


def test_the_chosen_method_is_the_one_that_runs(host, panel, story):
    turned = add_volume(story.pair.moving.moved(B), "turned")
    host.qapp.processEvents()
    panel.ui.methodBox.currentIndex = METHODS.index("local")
    host.click(panel.ui.registerButton)
    assert panel.ui.verdictLabel.text.startswith("Not trusted")
    add_transform(story.pair.moving_to_fixed @ np.linalg.inv(B), turned)
    panel.ui.fromCurrentPositionBox.checked = True
    host.click(panel.ui.registerButton)
    assert panel.ui.verdictLabel.text.startswith("Trusted")
    assert story.pair.error_mm(to_world(turned) @ B) < TOLERANCE_MM


def test_two_colours_turn_grey_where_the_volumes_agree(host, panel, story):
    def colourfulness():
        picture = host.model.render("Green").astype(float)
        magenta, green = picture[..., 0], picture[..., 1]
        both = (magenta > 0) & (green > 0)
        return np.abs(magenta - green)[both].mean()

    host.qapp.processEvents()
    panel.ui.styleBox.currentIndex = STYLES.index("colours")
    before = colourfulness()
    host.click(panel.ui.registerButton)
    assert colourfulness() < 0.8 * before
    panel.ui.opacitySlider.value = 80
    assert layers(host) == (story.fixed.GetID(), story.moving.GetID(), 0.8)


def test_the_preview_shows_the_engines_preprocessing_and_leaves_nothing(host, panel, story):
    host.click(panel.ui.registerButton)
    before, views = snapshot(), layers(host)
    host.click(panel.ui.previewButton)
    shown = slicer.mrmlScene.GetNodeByID(layers(host)[0])
    assert np.allclose(util.arrayFromVolume(shown), usreg.preprocess(story.pair.moving).voxels, atol=1)
    assert np.allclose(shown.GetOrigin(), (to_world(story.moving) @ story.pair.moving.voxel_to_world)[:3, 3])
    assert panel.ui.previewButton.checked
    host.click(panel.ui.previewButton)
    assert (snapshot(), layers(host)) == (before, views)


def test_sample_data_loads_the_example_ready_to_fuse_and_to_register(host, panel):
    source = sample_data.sources["SimulatedTEEWithCT"]
    assert Path(source.thumbnailFileName).is_file()
    source.customDownloader(source)
    host.waitUntil(lambda: not panel.controller.worker.busy)
    assert panel.ui.verdictLabel.visible
    assert panel.ui.fuseHintLabel.text == "Not fused yet."
    host.click(panel.ui.fuseButton)
    assert panel.ui.fuseHintLabel.text.startswith("Fused, with an expected error")
    host.click(panel.ui.registerButton)
    nodes = panel.controller.parameters().request()
    assert probe_movement().error_mm(relative(nodes.fixed, nodes.moving)) < TOLERANCE_MM


def test_every_control_has_a_tooltip_and_only_properties_that_exist(panel):
    named = [widget.native for name, widget in vars(panel.ui).items() if not name.startswith("_")]
    controls = [w for w in named if w.objectName().endswith(("Button", "Box", "Selector", "Slider", "Edit"))]
    assert len(controls) > 15
    assert [w.objectName() for w in controls if not w.toolTip()] == []
    unknown = [bytes(name) for w in named if isinstance(w, QtWidgets.QWidget) for name in w.dynamicPropertyNames()]
    assert [name for name in unknown if not name.startswith((b"_q_", b"_PySide"))] == []
    assert panel.ui.advanced.collapsed
