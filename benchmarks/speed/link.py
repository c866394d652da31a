"""What `usreg live` adds to an update, and whether it falls behind. This process plays the scanner, on loopback."""

import json
import socket
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np

import usreg
from benchmarks.speed.clock import SETTLE_S, seconds
from benchmarks.speed.inputs import SEED
from usreg.files.sequence import Index
from usreg.files.write_sequences import write_volume_sequence
from usreg.live.address import LOOPBACK
from usreg.live.messages import pack_volume
from usreg.live.wire import Message, read_messages, stamped
from usreg.simulation.procedure import Procedure

SIZE, WARM_UP, UPDATES, FLOOD = 224, 5, 40, 300
STRING_HEADER_BYTES = 4


def link(args: Namespace) -> None:
    procedure = Procedure(SEED, SIZE)
    reference, volumes = procedure.reference(8), [frame.volume for frame in procedure.frames(0.8)]
    frames = [(volume, pack_volume("Image", volume)) for volume in volumes]
    frames += frames[-2:0:-1]  # to and fro, so that nothing jumps
    tracker, rounds, trusted = usreg.Tracker(reference, device=args.device), [], []
    with _linked(reference, args.device) as peer:
        verdicts = (message for message in read_messages(peer, (b"STRING",)) if message.header.timestamp)

        def exchange(data: bytes) -> None:
            peer.sendall(data)
            trusted.append(json.loads(bytes(next(verdicts).body or b"")[STRING_HEADER_BYTES:])["trusted"])

        for volume, packed in islice(cycle(frames), WARM_UP + UPDATES):
            times = []
            for job in (partial(tracker.update, volume), partial(exchange, stamped(packed, 1))):
                time.sleep(SETTLE_S)
                times.append(1000 * seconds(job))
            rounds.append(times)
        update, whole = np.array(rounds[WARM_UP:]).T
        rate, ages = _flood(peer, verdicts, [packed for _, packed in frames], np.median(update) / 1000 / 2)

    added, (early, *_, late) = whole - update, np.array_split(ages, 3)
    print(f"\nThe live link, {SIZE} voxels, medians of {UPDATES} images, {sum(trusted[WARM_UP:])} of them trusted")
    print(f"  an update alone: {np.median(update):.0f} ms; image sent to reply received: {np.median(whole):.0f} ms")
    print(f"  the link adds {np.median(added):.0f} ms, and {np.percentile(added, 90):.0f} ms or less for nine in ten")
    print(
        f"  at {rate:.0f} images a second, {len(ages)} of {FLOOD} get a reply: after {np.median(early):.0f} ms "
        f"in the first third, and {np.median(late):.0f} ms in the last"
    )


@contextmanager
def _linked(reference: list[usreg.Volume], device: str) -> Iterator[socket.socket]:
    """The scanner's end of a connection from `usreg live`."""
    with TemporaryDirectory() as folder, socket.create_server((LOOPBACK, 0)) as listener:
        path, voxels = Path(folder, "beat.seq.nrrd"), (volume.voxels for volume in reference)
        write_volume_sequence(voxels, reference[0], True, Index.of(len(reference)), path)
        words = "live", str(path), "--connect", f"{LOOPBACK}:{listener.getsockname()[1]}", "--device", device
        with subprocess.Popen([sys.executable, "-m", "usreg", *words], stderr=subprocess.DEVNULL) as child:
            try:
                listener.settimeout(120)
                peer = listener.accept()[0]
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                yield peer
            finally:
                child.terminate()
        peer.close()


def _flood(
    peer: socket.socket, verdicts: Iterator[Message], frames: list[bytes], period_s: float
) -> tuple[float, list[float]]:
    """Send faster than the tracker can follow. Gives the rate reached, and each reply's delay in milliseconds."""
    sent = {}

    def send() -> None:
        for number, packed in enumerate(islice(cycle(frames), FLOOD), 1):
            data, sent[number] = stamped(packed, number), time.perf_counter()
            peer.sendall(data)
            time.sleep(max(sent[1] + number * period_s - time.perf_counter(), 0))

    Thread(target=send, daemon=True).start()
    ages = []
    for verdict in verdicts:
        ages.append(1000 * (time.perf_counter() - sent[verdict.header.timestamp]))
        if verdict.header.timestamp == FLOOD:
            break
    return (FLOOD - 1) / (sent[FLOOD] - sent[1]), ages
