"""`usreg live` and `usreg replay`."""

import re
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from Testing.engine.live.peers import PATIENCE_S, Peer, eventually, image, image_body
from Testing.engine.loops import heartbeat, live, write_loop
from Testing.engine.samples import rigid
from Testing.examples import blocks, commands
from usreg.cli import _parser, main
from usreg.files import Sequence, read_sequence, write_transform, write_volume
from usreg.live.address import Address
from usreg.live.replay import frame_durations, pack_frames, replay
from usreg.live.server import Server
from usreg.simulation import mean_error_mm

pytestmark = pytest.mark.usefixtures("loops")


def listening(caplog):
    return Address.parse(eventually(lambda: re.search(r"Listening on (\S+)", caplog.text))[1])


def test_live_answers_a_scanner_and_sums_up(scanner, background, capsys):
    write_transform(rigid(), "fusion.tfm")
    words = ["live", "beat.seq.nrrd", "--connect", str(scanner.address), "--fusion", "fusion.tfm", "--count", "2"]
    write_volume(replace(heartbeat()[0], voxels=np.full_like(heartbeat()[0].voxels, 3)), "labels.nrrd")
    words += ["--mask", "labels.nrrd#3"]
    status, peer, frame = background(main, words), scanner.accept(), live()[9]
    poses = peer.ask(image(frame.volume)).poses
    for found in (poses["ProbeToReference"], rigid() @ poses["ProbeToCT"]):
        assert mean_error_mm(heartbeat()[0], found, frame.moving_to_fixed) < 2
    assert not peer.ask(image(live()[4].volume)).verdict["trusted"]
    assert peer.reply().verdict["reason_code"] == "stopped"
    peer.close()
    assert status.result(PATIENCE_S) == 3
    printed = capsys.readouterr()
    assert "1 of 2 images" in printed.out
    assert re.search(r"Connected to .*Following.*LOST: ", printed.err, re.DOTALL)


def test_a_reason_does_not_give_away_the_name_of_the_references_file(scanner, background):
    Path("beat.seq.nrrd").rename("Nordmann.seq.nrrd")
    status = background(main, ["live", "Nordmann.seq.nrrd", "--connect", str(scanner.address), "--count", "1"])
    peer = scanner.accept()
    reason = peer.ask(image(live()[0].volume.moved(np.diag([0.1, 0.1, 0.1, 1])))).verdict["reason"]
    peer.close()
    assert status.result(PATIENCE_S) == 3
    assert "reference" in reason and "Nordmann" not in reason


def test_replay_serves_each_frame_in_place_on_the_loopback_address(loops, background, closed_later, caplog):
    write_loop("three.seq.nrrd", [frame.volume for frame in loops[:3]])
    started, status = time.time(), background(main, ["replay", "three.seq.nrrd", "--listen", "0", "--once"])
    assert listening(caplog).host == _parser().parse_args(["replay", "a"]).listen.split(":")[0] == "127.0.0.1"
    client = closed_later(Peer.of(listening(caplog)))
    for frame in loops[:3]:
        kind, name, timestamp, body = client.read()
        expected = image_body(frame.volume.voxels, frame.volume.voxel_to_world)
        assert (kind, name, body[:12], body[60:]) == (b"IMAGE", "Image", expected[:12], expected[60:])
        np.testing.assert_allclose(np.frombuffer(body[12:60], ">f4"), np.frombuffer(expected[12:60], ">f4"), atol=1e-4)
        assert started < timestamp / 2**32 <= time.time()
    assert client.stream.read() == b""
    client.close()
    assert status.result(PATIENCE_S) == 0


@pytest.mark.parametrize(
    ("times", "rate", "expected"),
    [
        ([1, 1.2, 1.6], None, [0.2, 0.4, 0.3]),
        ([1, 2, 3], 4, [0.25] * 3),
        ([0, 0, 1], None, [0.1] * 3),
        (None, None, [0.1] * 3),
    ],
)
def test_replay_keeps_the_recordings_times_unless_told_a_rate(times, rate, expected):
    sequence = Sequence(tuple(heartbeat()[:3]), times and np.array(times))
    assert frame_durations(sequence, rate) == pytest.approx(expected)


@pytest.mark.parametrize("words", [words for words in commands("docs/live.md", "usreg") if words[0] == "live"])
def test_the_docs_examples_follow_a_replay(words, background, closed_later, capsys):
    """On ports that the system chooses, and with an end."""
    write_transform(rigid(), "fusion.tfm")
    server, sequence = closed_later(Server(Address.parse("0"))), read_sequence("turned.seq.nrrd")
    background(replay, server, pack_frames(sequence), frame_durations(sequence, None), True)
    ports = {"--connect": str(server.address), "--publish": "0"}
    words = [ports.get(option, word) for option, word in zip(["", *words], words, strict=False)]
    assert background(main, [*words, "--count", "2"]).result(PATIENCE_S) == 0
    assert "2 of 2 images" in capsys.readouterr().out


def test_the_docs_examples_connect_where_a_replay_and_the_plus_configuration_listen():
    serve, with_replay, with_plus = map(_parser().parse_args, commands("docs/live.md", "usreg"))
    plus = ElementTree.fromstring(*blocks("docs/live.md", "xml"))
    server = plus.find("PlusOpenIGTLinkServer")
    assert with_replay.connect == serve.listen
    assert Address.parse(with_plus.connect).port == int(server.get("ListeningPort"))
    assert server.get("OutputChannelId") == plus.find(".//OutputChannel").get("Id")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("live beat.seq.nrrd --connect scanner", "expected an address"),
        ("live beat.seq.nrrd --connect 0", "needs the server's port"),
        ("live absent.nrrd --connect {own}", "absent.nrrd: cannot be read"),
        ("live beat.seq.nrrd --connect {own} --count 0", "--count must be"),
        ("live beat.seq.nrrd --connect {own} --image ThisNameIsTooLongForIt", "at most 20"),
        ("live beat.seq.nrrd --connect {own} --fusion scaled.tfm", "not rigid"),
        ("live beat.seq.nrrd --connect {own} --publish {own}", "cannot listen on"),
        ("replay beat.seq.nrrd --listen {own}", "cannot listen on"),
        ("replay beat.seq.nrrd --listen 0 --rate nan", "--rate must be"),
        ("replay absent.nrrd --listen 0", "absent.nrrd: cannot be read"),
    ],
)
def test_bad_input_is_one_line(words, cause, scanner, background, capsys):
    scanner.socket.listen()
    write_transform(np.diag([2.0, 2, 2, 1]), "scaled.tfm")
    assert background(main, words.format(own=scanner.address).split()).result(PATIENCE_S) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_without_pyigtl_the_command_says_how_to_get_it():
    script = (
        f"import sys; sys.path[:] = {sys.path!r}; sys.modules['pyigtl'] = None; from usreg.cli import main; "
        "sys.exit(main(['replay', 'beat.seq.nrrd', '--listen', '0']))"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=PATIENCE_S)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert "pip install pyigtl" in ran.stderr
