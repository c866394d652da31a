"""Against pyigtl's server, and the example programs of OpenIGTLink's own C++ library, which check each CRC."""

import json
import re
import signal
import subprocess
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pyigtl
import pytest

from Testing.engine.live.peers import PATIENCE_S, image
from Testing.engine.loops import heartbeat, live
from usreg.live.address import LOOPBACK, Address
from usreg.live.link import Link
from usreg.live.messages import pack_volume
from usreg.live.replay import replay
from usreg.live.server import Server
from usreg.simulation import mean_error_mm

EXAMPLES = Path("/usr/share/doc/openigtlink-examples/examples")
needs_examples = pytest.mark.skipif(
    not (EXAMPLES / "Imager/ImagerServer.cxx").exists(),
    reason="needs Debian's openigtlink-examples, as in the Makefile",
)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openigtlink")
    for source in (EXAMPLES / "Imager/ImagerServer.cxx", EXAMPLES / "Receiver/ReceiveClient.cxx"):
        sources = source, Path(__file__).with_name("loopback.cxx")
        library = "-I/usr/include/openigtlink", "-lOpenIGTLink"
        subprocess.run(["g++", "-w", *sources, *library, "-o", folder / source.stem], check=True)
    return folder


@contextmanager
def running(*words):
    with subprocess.Popen(map(str, words), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_pyigtls_server_gets_the_pose_of_its_image(follow, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # it would take over Ctrl+C
    server, frame = pyigtl.OpenIGTLinkServer(port=0, local_server=True), live()[9]
    link = follow(Address(*server.server_address), 1)
    try:
        sent = pyigtl.ImageMessage(frame.volume.voxels, frame.volume.voxel_to_world, "ras", 1234.5, "Image")
        sent.header_version, sent.metadata = 2, {"Probe": "X8-2t"}
        server.send_message(sent, wait=False)
        pose, verdict = (server.wait_for_message(name, PATIENCE_S) for name in ("ProbeToReference", "ProbeVerdict"))
    finally:
        link.close()
        server.stop()
    assert (pose.timestamp, json.loads(verdict.string)["trusted"]) == (1234.5, True)
    assert mean_error_mm(heartbeat()[0], pose.matrix, frame.moving_to_fixed) < 2


@needs_examples
def test_the_example_servers_slices_arrive_in_place_and_are_lost(
    programs, tracker, monkeypatch, background, closed_later
):
    """It sends 256 × 256 pixels that are not this heart, centred on the origin, and never reads what it is sent."""
    seen, update = [], tracker.update
    monkeypatch.setattr(tracker, "update", lambda volume: update(seen.append(volume) or volume))
    with running(programs / "ImagerServer", 0, 10, EXAMPLES / "Imager/img") as server:
        link = closed_later(Link(tracker, Address(LOOPBACK, int(server.stdout.readline()))))
        replies = background(list, islice(link.follow(), 3)).result(PATIENCE_S)
        link.close()
    assert [reply.trusted or reply.reason_code == "tracker-failed" for reply in replies] == [False] * 3
    assert seen[0].voxels.tobytes() in [path.read_bytes()[: 256**2] for path in EXAMPLES.glob("Imager/img/*.raw")]
    np.testing.assert_allclose(seen[0].voxel_to_world[:3], [[1, 0, 0, -127.5], [0, -1, 0, 127.5], [0, 0, 5, 0]])


@needs_examples
def test_the_example_client_reads_the_pose_and_the_verdict(programs, scanner, tracker, background, closed_later):
    link, frame = closed_later(Link(tracker, scanner.address, publish=Address(LOOPBACK, 0))), live()[9]
    with running(programs / "ReceiveClient", *link.viewers.address) as client:
        background(link.viewers.wait_for_client).result(PATIENCE_S)
        scanner.accept().send(image(frame.volume, timestamp=(1234 << 32) + (1 << 31)))
        background(next, link.follow()).result(PATIENCE_S)
        link.viewers.close()
        printed = client.communicate(timeout=PATIENCE_S)[0]
    matrix = [row.split(",") for row in re.findall(r"^[-\d.e]+, .*", printed, re.MULTILINE)]
    assert mean_error_mm(heartbeat()[0], np.array(matrix, float), frame.moving_to_fixed) < 2
    assert printed.count("Time stamp: 1234.500000000") == 2
    assert json.loads(re.search("String: (.*)", printed)[1])["trusted"]


@needs_examples
def test_the_example_client_reads_a_replay(programs, background, closed_later):
    server, volume = closed_later(Server(Address(LOOPBACK, 0))), heartbeat()[0]
    with running(programs / "ReceiveClient", *server.address) as client:
        background(replay, server, [pack_volume("Image", volume)], [0.01], True).result(PATIENCE_S)
        server.close()
        printed = client.communicate(timeout=PATIENCE_S)[0]
    size, spacing = (re.search(rf"{label} +: \((.*)\)", printed)[1].split(",") for label in ("Dimensions", "Spacing"))
    assert tuple(map(int, size)) == volume.voxels.shape[::-1]
    assert list(map(float, spacing)) == pytest.approx(volume.spacing, abs=1e-4)
