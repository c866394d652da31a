"""Follow, fed as OpenIGTLink feeds a volume node. An overlay that is not live is flagged in the panel and the views."""

import os
import signal

import numpy as np
import pytest
import slicer
from slicer import util

from Testing.slicer_module.children import interpreters, voxel_files
from Testing.slicer_module.places import TOLERANCE_MM, A, B, relative, same_place, snapshot, to_world
from Testing.slicer_module.scenes import add_volume
from usreg.simulation import Scanner, mean_error_mm, sector_points
from usreg.simulation.procedure import Procedure, Stage
from USVolumeRegistrationLib.panel import follower
from USVolumeRegistrationLib.panel.status import BAD, GOOD


class Live:
    def __init__(self, host, panel, beating):
        self.host, self.panel, self.beating = host, panel, beating
        self.node = add_volume(beating.frames[0].volume, "live")
        host.qapp.processEvents()

    def start(self):
        self.host.click(self.panel.ui.followButton)

    def write(self, voxels):
        """In place, into the same image."""
        util.arrayFromVolume(self.node)[:] = voxels
        self.node.GetImageData().Modified()

    def send(self, number):
        self.write(self.beating.frames[number].volume.voxels)
        self.settle()

    def settle(self):
        self.host.waitUntil(lambda: not self.panel.controller.worker.busy)

    def error_mm(self, number):
        return self.beating.error_mm(self.node, number)

    def says(self):
        """What the views show, and whether the panel is green, red or neither."""
        banner, style = self.host.banner(), self.panel.ui.verdictLabel.styleSheet
        assert self.panel.ui.verdictLabel.visible
        return banner, next((colour for colour in (GOOD, BAD) if colour in style), None)


@pytest.fixture
def live(host, panel, beating, monkeypatch):
    monkeypatch.setattr(follower, "STALE_SECONDS", 1e6)  # However slow the machine. One test sets it back.
    yield (feed := Live(host, panel, beating))
    panel.controller.stopFollowing()
    feed.settle()


@pytest.mark.parametrize("ct_follows", [False, True])
def test_the_overlay_follows_a_jerk_is_lost_loudly_and_recovers(host, panel, beating, live, ct_follows):
    ui, before = panel.ui, snapshot()
    ui.movesBox.currentIndex = int(ct_follows)
    live.start()
    assert ui.followButton.checked
    assert not (ui.registerButton.enabled or ui.fixedSelector.enabled or ui.undoButton.enabled)
    for number, frame in enumerate(beating.frames):
        live.send(number)
        assert live.says() == (("", GOOD) if frame.in_contact else ("TRACKING LOST", BAD))
        assert live.error_mm(number if frame.in_contact else number - 1) < TOLERANCE_MM
    assert "images a second" in ui.verdictLabel.text
    assert same_place(to_world(live.node), np.eye(4)) == ct_follows
    assert np.array_equal(util.arrayFromTransformMatrix(beating.fusion), A)

    host.click(ui.followButton)
    assert live.says() == ("", None)
    assert voxel_files(host) == []
    ui.beforeButton.native.pressed.emit()
    ui.beforeButton.native.released.emit()
    live.send(0)
    assert live.says() == ("NOT FOLLOWING", None)
    assert live.error_mm(5) < TOLERANCE_MM
    host.click(ui.undoButton)
    assert (snapshot(), host.banner()) == (before, "")


def test_of_the_volumes_that_arrive_during_an_update_only_the_newest_is_tracked(host, panel, beating, live):
    live.start()
    tracking = panel.controller.follower
    live.write(beating.frames[1].volume.voxels)
    tracking.proceed()
    assert panel.controller.worker.busy
    for number in (2, 3, 4, 5):
        live.write(beating.frames[number].volume.voxels)
        tracking.proceed()
    live.settle()
    assert (tracking.updates, live.says()) == (3, ("", GOOD))
    assert live.error_mm(5) < TOLERANCE_MM
    assert len(voxel_files(host)) == 1


def test_silence_is_not_live(host, panel, live, monkeypatch):
    live.start()
    monkeypatch.setattr(follower, "STALE_SECONDS", 0.0)
    host.waitUntil(host.banner)
    assert live.says() == ("NOT LIVE", BAD)
    assert "No new image" in panel.ui.detailsLabel.text
    monkeypatch.setattr(follower, "STALE_SECONDS", 1e6)
    live.send(1)
    host.waitUntil(lambda: not host.banner())
    assert live.says() == ("", GOOD)


def test_blank_missing_and_resized_images_do_not_end_it(host, panel, beating, live):
    live.start()
    live.write(0)
    live.settle()
    assert live.says() == ("TRACKING LOST", BAD)
    util.updateVolumeFromArray(live.node, beating.frames[1].volume.voxels[:-4].astype(np.uint16))
    live.settle()
    assert live.says() == ("", GOOD)
    assert live.error_mm(1) < TOLERANCE_MM
    assert len(voxel_files(host)) == 1
    live.node.SetAndObserveImageData(None)
    live.settle()
    assert live.says() == ("TRACKING LOST", BAD)


def test_an_image_that_the_engine_refuses_does_not_end_it(host, panel, beating, live, monkeypatch):
    live.start()
    with monkeypatch.context() as patch:
        patch.setattr(follower, "Streamed", lambda _volume: 7)
        live.send(1)
    assert live.says() == ("TRACKING LOST", BAD)
    live.send(2)
    assert live.says() == ("", GOOD)
    assert live.error_mm(2) < TOLERANCE_MM


def test_a_playing_sequence_can_be_followed_while_the_fusion_is_adjusted(host, panel, beating, live):
    live.node, browser = beating.add_recording()
    live.start()
    beating.fixed.SetAndObserveTransformNodeID(beating.fusion.GetID())
    util.updateTransformMatrixFromArray(beating.fusion, B)
    beating.ct.SetAndObserveTransformNodeID(None)
    browser.SetSelectedItemNumber(4)
    live.settle()
    util.updateTransformMatrixFromArray(beating.fusion, np.linalg.inv(A))
    browser.SetSelectedItemNumber(5)
    live.settle()
    assert live.says() == ("", GOOD)
    assert live.error_mm(5) < TOLERANCE_MM


@pytest.mark.parametrize("mishap", ["child killed", "reference deleted", "output deleted", "taken out of the output"])
def test_whatever_stops_it_leaves_a_warning(host, panel, beating, live, mishap):
    live.start()
    if mishap == "child killed":
        os.kill(*interpreters(host), signal.SIGKILL)
    elif mishap == "taken out of the output":
        live.node.SetAndObserveTransformNodeID(None)
        live.send(1)
    else:
        slicer.mrmlScene.RemoveNode(beating.fixed if "reference" in mishap else live.node.GetParentTransformNode())
    host.waitUntil(lambda: not panel.controller.busy)
    assert live.says() == ("NOT FOLLOWING", BAD)
    assert not panel.ui.followButton.checked
    assert voxel_files(host) == []
    panel.ui.fixedSelector.setCurrentNode(add_volume(beating.reference[0], "another reference"))
    assert host.banner() == "NOT FOLLOWING"


def test_closing_the_scene_ends_it(host, panel, live):
    live.start()
    live.send(3)
    slicer.mrmlScene.Clear(0)
    assert (host.banner(), voxel_files(host)) == ("", [])
    assert not (panel.controller.busy or panel.ui.followButton.checked or panel.ui.verdictLabel.visible)


def test_with_one_volume_as_reference_it_says_that_it_is_learning_the_heartbeat(host, panel, beating, live):
    reference, seen = beating.reference[0], set()
    panel.ui.fixedSelector.setCurrentNode(fixed := add_volume(reference, "one volume"))
    live.start()
    for volume in beating.reference * 6:
        live.write(volume.voxels)
        live.settle()
        panel.refresh()
        seen.add(said := (host.banner(), panel.ui.verdictLabel.text.split(":")[0].split(".")[0]))
        if said == ("", "Following"):
            break
    assert {("LEARNING THIS VIEW", "Learning this view"), ("", "Following, and learning this view")} <= seen
    assert said == ("", "Following")
    assert mean_error_mm(reference, relative(fixed, live.node), np.eye(4)) < TOLERANCE_MM


@pytest.mark.parametrize("mode", ["2D", "two nodes", "two slices"])
def test_it_goes_on_through_2d_and_biplane_images_and_back(host, panel, beating, live, mode, monkeypatch):
    stage = Stage(0.05, planes_deg=(40,) if mode == "2D" else (40, 130))
    first, *flat = Procedure(size=64, drift=0.3, stages=(stage,), scanner=Scanner(rays=(48, 48, 96))).frames(0.6)
    second = add_volume(flat[0].volume, "second plane")
    panel.ui.secondPlaneSelector.setCurrentNode(second)
    sent, send = [], panel.controller.worker.send
    monkeypatch.setattr(panel.controller.worker, "send", lambda *job: (sent.append(job[1]), send(*job)))
    live.start()
    for frame in (first, *flat, first):
        voxels = frame.volume.voxels
        if frame.second_plane and mode == "two nodes":
            util.updateVolumeFromArray(second, frame.second_plane.voxels)
        elif frame.second_plane:
            voxels = np.concatenate([voxels, frame.second_plane.voxels])
        live.node.SetIJKToRASMatrix(util.vtkMatrixFromArray(frame.volume.voxel_to_world))
        util.updateVolumeFromArray(live.node, voxels)
        if frame is flat[0]:
            assert panel.controller.warning() == "NOT FOLLOWING YET"
        live.settle()
        assert (sent[-1]["secondPlane"] is not None) == (mode == "two nodes" and frame is not first)
        if frame is first or frame is flat[-1]:
            assert live.says() == ("", GOOD)
            off = (relative(beating.fixed, live.node) - frame.moving_to_fixed) @ sector_points(frame.volume)
            assert np.linalg.norm(off, axis=0).mean() < 2 * TOLERANCE_MM
            to_red = np.linalg.inv(util.arrayFromVTKMatrix(host.model.views["Red"].GetSliceNode().GetSliceToRAS()))
            assert frame is first or abs((to_red @ to_world(live.node) @ sector_points(frame.volume))[2]).max() < 0.01
