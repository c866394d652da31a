"""A link with a real tracker, against a scanner that each test plays."""

from threading import Event

import numpy as np
import pytest

from Testing.engine.live.peers import HEADER, PATIENCE_S, Peer, eventually, image, image_body, message
from Testing.engine.loops import biplane, heartbeat, live
from Testing.engine.samples import rigid, speckle
from usreg import Volume
from usreg.live import client, inbox, wire
from usreg.live.address import LOOPBACK, Address
from usreg.simulation import mean_error_mm

ODD_TIME = 0x6B37F1A2_89ABCDEF
"""No float holds it."""


def error_mm(heard, frame):
    return mean_error_mm(heartbeat()[0], heard.poses["ProbeToReference"], frame.moving_to_fixed)


@pytest.mark.parametrize("lps", [False, True], ids=["RAS", "LPS"])
def test_each_image_gets_its_pose_in_ras_under_its_own_timestamp(scanner, follow, lps):
    follow(scanner.address, 3)
    peer = scanner.accept()
    for n in (7, 8, 9):
        heard = peer.ask(image(live()[n].volume, lps, timestamp=ODD_TIME + n))
        assert (heard.timestamp, list(heard.poses)) == (ODD_TIME + n, ["ProbeToReference"])
        assert (heard.verdict["trusted"], heard.verdict["reason_code"]) == (True, "trusted")
        assert 0 < heard.verdict["expected_error_mm"] < 3
        assert error_mm(heard, live()[n]) < 2


def test_the_first_fusion_gives_the_pose_in_the_ct(scanner, follow):
    ct_to_reference, frame = rigid(), live()[9]
    follow(scanner.address, 2, ct_to_reference=ct_to_reference)
    peer = scanner.accept()
    probe_to_ct = peer.ask(image(frame.volume)).poses["ProbeToCT"]
    assert mean_error_mm(heartbeat()[0], ct_to_reference @ probe_to_ct, frame.moving_to_fixed) < 2
    assert peer.ask(image(live()[4].volume)).poses == {}


def test_a_viewer_is_told_when_the_link_stops(scanner, follow, closed_later):
    link = follow(scanner.address, 1, publish=Address(LOOPBACK, 0))
    viewer = closed_later(Peer.of(link.viewers.address))
    link.viewers.wait_for_client()
    scanner.accept().send(image(live()[0].volume))
    assert viewer.reply().verdict["trusted"]
    link.close()
    last = viewer.reply()
    assert (last.poses, last.verdict["trusted"], last.verdict["reason_code"]) == ({}, False, "stopped")


def unusable():
    voxels, matrix = live()[0].volume.voxels, live()[0].volume.voxel_to_world
    whole = image_body(voxels, matrix)
    return {
        "out of contact": (image_body(live()[4].volume.voxels, matrix), ""),
        "blank": (image_body(0 * voxels, matrix), ""),
        "noise": (image_body(speckle(voxels.shape), matrix), ""),
        "a plane of noise": (image_body(speckle(voxels.shape)[:1], matrix), ""),
        "a line": (image_body(voxels[28:29, 28:29], matrix), ""),
        "no voxels": (image_body(voxels[:0], matrix), ""),
        "not numbers": (image_body(np.full(voxels.shape, np.nan, "f4"), matrix), ""),
        "Doppler": (image_body(np.stack([voxels, voxels // 2, voxels], -1), matrix), "in colour"),
        "no spacing": (image_body(voxels, 0 * matrix), "spacing is zero"),
        "in metres": (image_body(voxels, np.diag([1e-3, 1e-3, 1e-3, 1]) @ matrix), "it measures"),
        "drawn out": (image_body(voxels, np.diag([100, 1, 0.01, 1]) @ matrix), "it measures"),
        "far away": (image_body(voxels, matrix + 1e9 * np.eye(4, k=3)), "from the origin"),
        "no position": (image_body(voxels, np.nan * matrix), "finite"),
        "a part": (image_body(voxels, matrix, part=(8, 8, 8)), "whole volumes"),
        "cut short": (whole[:-9], "damaged"),
        "unknown voxels": (whole[:3] + b"\x63" + whole[4:], "damaged"),
        "empty": (b"", "damaged"),
        "too large": (bytes(3_000_001), "past the limit"),
    }


def test_an_image_that_cannot_be_used_is_lost_without_a_pose_and_the_link_goes_on(scanner, follow, monkeypatch):
    monkeypatch.setattr(wire, "MOST_BODY_BYTES", 3_000_000)
    follow(scanner.address, len(unusable()) + 2)
    peer = scanner.accept()
    assert error_mm(peer.ask(image(live()[0].volume)), live()[0]) < 2
    for n, (what, (body, words)) in enumerate(unusable().items()):
        timestamp, poses, verdict = peer.ask(message(b"IMAGE", body, timestamp=n))
        assert (timestamp, poses, verdict["trusted"], verdict["expected_error_mm"]) == (n, {}, False, None), what
        assert words in verdict["reason"] and verdict["reason_code"] != "tracker-failed", what
    assert error_mm(peer.ask(image(live()[9].volume)), live()[9]) < 2


def test_a_fault_in_the_tracker_costs_one_image_and_is_logged(scanner, follow, tracker, monkeypatch, caplog):
    follow(scanner.address, 2)
    peer, frame = scanner.accept(), live()[0]
    with monkeypatch.context() as broken:
        broken.setattr(tracker, "update", lambda _: 1 / 0)
        heard = peer.ask(image(frame.volume))
    assert (heard.poses, heard.verdict["reason_code"]) == ({}, "tracker-failed")
    assert "ZeroDivisionError" in caplog.text
    assert error_mm(peer.ask(image(frame.volume)), frame) < 2


def test_a_reply_that_is_ready_before_the_connection_is_set_up_still_leaves(scanner, closed_later, monkeypatch):
    arrived, replied, connect = Event(), Event(), client.Connection
    # The thread that connects is held up, as on a busy machine, while the new connection already reads.
    monkeypatch.setattr(client, "Connection", lambda *given: (connect(*given), arrived.wait(), replied.wait(0.3))[0])
    source = closed_later(client.Client(scanner.address, lambda _: arrived.set()))
    peer = scanner.accept()
    peer.send(message(b"IMAGE", b""))
    assert arrived.wait(PATIENCE_S)
    source.send(message(b"STRING", b"reply"))
    replied.set()
    assert peer.read()[3] == b"reply"


def test_other_messages_are_passed_over_and_a_message_may_come_in_pieces(scanner, follow):
    follow(scanner.address, 1)
    peer = scanner.accept()
    data = message(b"STATUS", bytes(30)) + message(b"GET_IMAGE", b"") + message(b"VIDEO", bytes(2_500_000), b"\xff")
    peer.send(data)
    data = image(live()[9].volume, name=b"\xff" * 20)
    for start in range(0, len(data), 37):
        peer.send(data[start : start + 37])
    assert error_mm(peer.reply(), live()[9]) < 2


def test_images_that_come_while_one_is_tracked_give_way_to_the_newest(scanner, follow, tracker, monkeypatch):
    busy, free, update = Event(), Event(), tracker.update
    monkeypatch.setattr(tracker, "update", lambda volume: (busy.set(), free.wait(PATIENCE_S), update(volume))[-1])
    following, peer = follow(scanner.address, 2), scanner.accept()
    peer.send(image(live()[0].volume, timestamp=100))
    assert busy.wait(PATIENCE_S)
    for n in range(1, 10):
        peer.send(image(live()[n].volume, timestamp=100 + n))
    eventually(lambda: following.inbox.skipped == 8)
    free.set()
    first, second = peer.reply(), peer.reply()
    assert (first.timestamp, second.timestamp) == (100, 109)
    assert error_mm(second, live()[9]) < 2


@pytest.mark.parametrize("ending", ["closed", "closed halfway", "stalled halfway", "another protocol", "absurd size"])
def test_it_waits_for_the_server_and_connects_again(scanner, follow, monkeypatch, caplog, ending):
    follow(scanner.address, 2)
    eventually(lambda: "Waiting for" in caplog.text)
    peer, data = scanner.accept(), image(live()[0].volume)
    assert error_mm(peer.ask(data), live()[0]) < 2

    with monkeypatch.context() as patch:
        patch.setattr(wire, "STALL_S", 0.05 if ending == "stalled halfway" else 10 * PATIENCE_S)
        last = {"another protocol": b"HTTP/1.1 400 Bad Request\r\n" * 3, "closed": b""}
        last["absurd size"] = HEADER.pack(1, b"IMAGE", b"", 0, 2**63, 0)
        peer.send(last.get(ending, data[:999]))
        if ending.startswith("closed"):
            peer.close()
        again = scanner.accept()
    assert error_mm(again.ask(image(live()[9].volume)), live()[9]) < 2


def test_viewers_get_the_replies_and_hear_when_images_stop(scanner, follow, closed_later, caplog):
    caplog.set_level("INFO")
    following = follow(scanner.address, 2, publish=Address(LOOPBACK, 0))
    viewers = [closed_later(Peer.of(following.viewers.address)) for _ in range(2)]
    eventually(lambda: caplog.text.count("has connected") == 2)
    peer = scanner.accept()
    peer.send(image(live()[9].volume))
    for viewer in viewers:
        assert error_mm(viewer.reply(), live()[9]) < 2
        timestamp, poses, verdict = viewer.reply(with_silence=True)
        assert (timestamp, poses, verdict["trusted"], verdict["reason_code"]) == (0, {}, False, "no-image")

    viewers[0].close()
    peer.send(image(live()[10].volume))
    assert error_mm(viewers[1].reply(), live()[10]) < 2
    following.close()
    assert peer.stream.read() == b""


def test_a_named_stream_is_the_only_one_tracked(scanner, follow, caplog):
    caplog.set_level("INFO")
    follow(scanner.address, 1, image="Volume")
    peer, frame = scanner.accept(), live()[9]
    peer.send(image(live()[0].volume, name=b"Screen"))
    eventually(lambda: "Ignoring the images named 'Screen'" in caplog.text)
    assert error_mm(peer.ask(image(frame.volume, name=b"Volume")), frame) < 2


def test_a_trusted_stream_shuts_out_the_others_until_it_stops(scanner, follow, monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(inbox, "LOYALTY_S", 10 * PATIENCE_S)
    follow(scanner.address, 4)
    peer, frame = scanner.accept(), live()[9]
    blank = Volume(0 * frame.volume.voxels, frame.volume.voxel_to_world)
    elsewhere = image(frame.volume.moved(rigid()), name=b"Image_Table")
    assert peer.ask(image(blank, name=b"Screen")).poses == {}
    assert error_mm(peer.ask(image(frame.volume)), frame) < 2
    peer.send(elsewhere)
    eventually(lambda: "Ignoring the images named 'Image_Table'" in caplog.text)
    assert error_mm(peer.ask(image(frame.volume)), frame) < 2

    monkeypatch.setattr(inbox, "LOYALTY_S", 0)
    found = peer.ask(elsewhere).poses["ProbeToReference"] @ rigid()
    assert mean_error_mm(heartbeat()[0], found, frame.moving_to_fixed) < 2


def test_two_planes_of_one_moment_are_tracked_as_a_biplane(scanner, follow, tracker, monkeypatch):
    frames, counts, update = biplane(), [], tracker.update
    monkeypatch.setattr(tracker, "update", lambda seen: counts.append(np.size(seen)) or update(seen))
    follow(scanner.address, 5)
    peer = scanner.accept()

    def send(n, name):
        peer.send(image(frames[n].image[name == b"B"], name=name, timestamp=n + 1))

    send(0, b"A")  # nothing says yet that a second plane will follow
    assert peer.reply().timestamp == 1
    for n, names in (0, [b"B"]), (1, [b"A", b"B"]), (2, [b"A", b"B"]):
        for name in names:
            send(n, name)
        heard = peer.reply()
        assert (heard.timestamp, heard.verdict["state"]) == (n + 1, "following")
        found, truth = heard.poses["ProbeToReference"], frames[n].moving_to_fixed
        assert mean_error_mm(frames[n].volume, np.linalg.inv(found), np.linalg.inv(truth)) < 2
    send(3, b"A")  # the second plane is switched off, and this image waits for it in vain
    send(4, b"A")
    assert peer.reply().timestamp == 5
    assert counts == [1, 2, 2, 2, 1]
