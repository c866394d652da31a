"""Whatever ends a run, the scene is unharmed and no process or file is left."""

import os
import signal

import pytest
import slicer

from Testing.slicer_module.children import interpreters, voxel_files
from Testing.slicer_module.places import TOLERANCE_MM, snapshot
from Testing.slicer_module.scenes import add_warp


def start_run(host, panel):
    """Click Register without letting the reply in. Returns the id of the interpreter at work."""
    host.waitUntil(lambda: len(interpreters(host)) == 1)
    panel.ui.registerButton.click()
    assert panel.ui.progress.visible
    assert not panel.ui.registerButton.enabled
    assert not panel.ui.fixedSelector.enabled
    return interpreters(host)[0]


def test_entering_starts_one_child_that_serves_every_click(host, panel, story):
    host.waitUntil(lambda: panel.controller.worker.ready)
    children = interpreters(host)
    host.click(panel.ui.registerButton)
    panel.exit()
    panel.enter()
    host.click(panel.ui.registerButton)
    assert story.error_mm() < TOLERANCE_MM
    assert len(children) == 1
    assert interpreters(host) == children
    assert voxel_files(host) == []


def test_cancel_and_then_a_click_that_works(host, panel, story):
    before, child = snapshot(), start_run(host, panel)
    panel.ui.cancelButton.click()
    assert "Cancelled" in panel.ui.verdictLabel.text
    assert not panel.ui.progress.visible
    host.waitUntil(lambda: child not in interpreters(host))
    assert (snapshot(), voxel_files(host)) == (before, [])
    host.click(panel.ui.registerButton)
    assert story.error_mm() < TOLERANCE_MM


def test_a_killed_child_is_reported_and_the_next_click_works(host, panel, story):
    before = snapshot()
    os.kill(start_run(host, panel), signal.SIGKILL)
    host.waitUntil(lambda: not panel.controller.worker.busy)
    assert panel.ui.detailsLabel.visible
    assert "background process stopped" in panel.ui.detailsLabel.text
    assert (snapshot(), voxel_files(host)) == (before, [])
    host.click(panel.ui.registerButton)
    assert story.error_mm() < TOLERANCE_MM


def test_a_warp_added_in_mid_run_is_refused(host, panel, story):
    start_run(host, panel)
    add_warp(story.fixed)
    before = snapshot()
    host.waitUntil(lambda: not panel.controller.worker.busy)
    assert "non-linear" in panel.ui.detailsLabel.text
    assert snapshot() == before


@pytest.mark.parametrize("role", ["moving", "ct"])
def test_deleting_a_node_in_mid_run(host, panel, story, role):
    child = start_run(host, panel)
    node = getattr(story, role)
    slicer.mrmlScene.RemoveNode(node)
    before = snapshot()
    host.waitUntil(lambda: child not in interpreters(host))
    assert panel.ui.detailsLabel.visible
    assert f'"{node.GetName()}" was deleted' in panel.ui.detailsLabel.text
    assert (snapshot(), voxel_files(host)) == (before, [])


def test_closing_the_scene_in_mid_run(host, panel, story):
    child = start_run(host, panel)
    slicer.mrmlScene.Clear(0)
    before = snapshot()
    host.waitUntil(lambda: child not in interpreters(host))
    assert not (panel.ui.progress.visible or panel.ui.verdictLabel.visible or panel.ui.undoButton.enabled)
    assert (snapshot(), voxel_files(host)) == (before, [])


def test_quitting_in_mid_run(host, panel, story):
    start_run(host, panel)
    host.unloadModule()
    host.waitUntil(lambda: not interpreters(host))
    assert list(host.folder.glob("USVolumeRegistration-*")) == []


def test_the_child_cleans_up_by_itself_when_slicer_vanishes(host, panel, story):
    start_run(host, panel)
    process = panel.controller.worker.process.native
    process.blockSignals(True)
    process.closeWriteChannel()
    assert process.waitForFinished(60_000)
    process.blockSignals(False)
    assert list(host.folder.glob("USVolumeRegistration-*")) == []
    host.unloadModule()


def test_a_missing_launcher_is_reported(host, panel, story, monkeypatch, tmp_path):
    panel.controller.worker.stop()
    monkeypatch.setenv("PATH", str(tmp_path))
    host.click(panel.ui.registerButton)
    assert "PythonSlicer could not be started" in panel.ui.detailsLabel.text
    assert list(host.folder.glob("USVolumeRegistration-*")) == []
