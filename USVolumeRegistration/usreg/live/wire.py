"""OpenIGTLink's framing: each message is a header of 58 bytes, then a body whose length the header gives."""

import re
import select
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from usreg.compute.limits import MAX_BYTES

MOST_BODY_BYTES = 1 << 30
STALL_S = 5.0
"""A message that has begun and then stops for this long will not be finished."""

_HEADER = struct.Struct(">H12s20sQQQ")
_TYPE = re.compile(rb"[\w-]+")
_TICKS_A_SECOND = 1 << 32


class Header(NamedTuple):
    version: int
    type: bytes
    name: bytes
    timestamp: int
    """Seconds since 1970, in fixed point with 32 bits of fraction. As a float it would lose its last 10 bits."""
    body_size: int
    crc: int
    """Of the body alone."""

    @classmethod
    def unpack(cls, data: bytes | memoryview) -> "Header":
        version, kind, name, *numbers = _HEADER.unpack_from(data)
        return cls(version, kind.partition(b"\0")[0], name.partition(b"\0")[0], *numbers)


class Message(NamedTuple):
    header: Header
    body: memoryview | None
    """None if it was past `MOST_BODY_BYTES`."""


def as_timestamp(seconds: float) -> int:
    return round(seconds * _TICKS_A_SECOND)


def stamped(packed: bytes, timestamp: int) -> bytes:
    """A packed message with another timestamp."""
    return _HEADER.pack(*Header.unpack(packed)._replace(timestamp=timestamp)) + memoryview(packed)[_HEADER.size :]


def read_messages(source: socket.socket, kept: tuple[bytes, ...]) -> Iterator[Message]:
    """The messages whose type is in `kept`. Raises OSError when the stream ends, stalls or is not OpenIGTLink.

    The CRC is not checked: that takes longer than tracking the image, and TCP has its own checksum.
    """
    while True:
        select.select([source], [], [])  # between messages, a server may be silent for as long as it likes
        header = Header.unpack(_read(source, _HEADER.size))
        if not 0 < header.version < 256 or not _TYPE.fullmatch(header.type) or header.body_size > MAX_BYTES:
            raise ConnectionError("what arrives is not OpenIGTLink")
        if header.type in kept and header.body_size <= MOST_BODY_BYTES:
            yield Message(header, _read(source, header.body_size))
            continue
        _skip(source, header.body_size)
        if header.type in kept:
            yield Message(header, None)


def _read(source: socket.socket, size: int) -> memoryview:
    data = rest = np.empty(size, np.uint8).data  # a bytearray would be filled with zeros first
    while rest:
        if not select.select([source], [], [], STALL_S)[0]:
            raise TimeoutError("a message stopped halfway")
        if not (count := source.recv_into(rest)):
            raise ConnectionError("the other end closed it")
        rest = rest[count:]
    return data


def _skip(source: socket.socket, size: int, piece: int = 1 << 20) -> None:
    for start in range(0, size, piece):
        _read(source, min(piece, size - start))
