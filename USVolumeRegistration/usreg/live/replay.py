"""A recording, served as a scanner would serve it."""

import time
from collections.abc import Iterator
from itertools import cycle

import numpy as np

from usreg.files import Sequence
from usreg.live.messages import pack_volume
from usreg.live.server import Server
from usreg.live.wire import as_timestamp, stamped

DEFAULT_RATE_HZ = 10.0


def frame_durations(sequence: Sequence, rate_hz: float | None) -> list[float]:
    """Seconds from each frame to the next: by `rate_hz`, or else by the recording's times if they rise."""
    if rate_hz is None and sequence.times is not None:
        steps = np.diff(sequence.times)
        if len(steps) and (steps > 0).all():
            return [*steps.tolist(), float(np.median(steps))]
    return [1 / (rate_hz or DEFAULT_RATE_HZ)] * len(sequence.frames)


def pack_frames(sequence: Sequence) -> list[bytes]:
    """Packed once for all rounds, since the CRC of a large volume takes much of a frame's time."""
    return [pack_volume("Image", frame) for frame in sequence.frames]


def replay(server: Server, frames: list[bytes], durations: list[float], once: bool) -> None:
    """Begin when the first client connects. Each frame is stamped with the time at which it is sent."""
    schedule: Iterator[tuple[bytes, float]] = zip(frames, durations, strict=True)
    server.wait_for_client()
    due = time.monotonic()
    for frame, duration in schedule if once else cycle(schedule):
        server.send(stamped(frame, as_timestamp(time.time())))
        due = max(due + duration, time.monotonic())  # after a delay, go on at the same rate and do not catch up
        time.sleep(max(due - time.monotonic(), 0))
