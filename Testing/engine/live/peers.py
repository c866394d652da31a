"""The other end of a link, on the loopback address. Its messages are made from the specification, without pyigtl."""

import json
import socket
import struct
import time
from typing import NamedTuple

import numpy as np

from usreg.live.address import LOOPBACK, Address

PATIENCE_S = 60
"""Reached only when a test fails."""
HEADER = struct.Struct(">H12s20sQQQ")
SCALARS = {"i1": 2, "u1": 3, "i2": 4, "u2": 5, "i4": 6, "u4": 7, "f4": 10, "f8": 11}


def message(kind, body, name=b"Image", timestamp=1, version=1):
    return HEADER.pack(version, kind, name, timestamp, len(body), 0) + body


def image_body(voxels, voxel_to_ras, lps=False, part=None):
    """`voxels` is [k, j, i] or [k, j, i, colour]."""
    size = voxels.shape[2::-1]
    matrix = np.array(voxel_to_ras)[:3] * ([[-1], [-1], [1]] if lps else 1)
    centre = matrix @ [*(np.array(size) - 1) / 2, 1]
    kind = voxels.shape[3] if voxels.ndim == 4 else 1, SCALARS[voxels.dtype.str[1:]]
    head = struct.pack(">HBBBB3H", 1, *kind, 1 if voxels.dtype.str[0] == ">" else 2, 2 if lps else 1, *size)
    return head + struct.pack(">12f6H", *matrix[:, :3].T.flat, *centre, 0, 0, 0, *part or size) + voxels.tobytes()


def image(volume, lps=False, **header):
    return message(b"IMAGE", image_body(volume.voxels, volume.voxel_to_world, lps), **header)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


class Heard(NamedTuple):
    timestamp: int
    poses: dict
    verdict: dict


class Peer:
    def __init__(self, connection):
        connection.settimeout(PATIENCE_S)
        self.socket, self.stream, self.send = connection, connection.makefile("rb"), connection.sendall

    @classmethod
    def of(cls, address):
        assert address.host == LOOPBACK
        return cls(socket.create_connection(address))

    def read(self):
        _, kind, name, timestamp, size, _ = HEADER.unpack(self.stream.read(HEADER.size))
        return kind.rstrip(b"\0"), name.rstrip(b"\0").decode(), timestamp, self.stream.read(size)

    def reply(self, with_silence=False):
        """All up to the next verdict. That no image is arriving may be said at any time on a slow machine."""
        poses, timestamps, deadline = {}, set(), time.monotonic() + PATIENCE_S
        while True:
            assert time.monotonic() < deadline, "no reply came, only word that no image is arriving"
            kind, name, timestamp, body = self.read()
            if kind == b"TRANSFORM":
                poses[name] = np.vstack([np.frombuffer(body, ">f4").reshape(4, 3).T, [0, 0, 0, 1]])
                timestamps.add(timestamp)
                continue
            assert (kind, name, timestamps - {timestamp}) == (b"STRING", "ProbeVerdict", set())
            verdict = json.loads(body[4:])
            if with_silence or verdict["reason_code"] != "no-image":
                return Heard(timestamp, poses, verdict)

    def ask(self, data):
        self.send(data)
        return self.reply()

    def close(self):
        self.stream.close()
        self.socket.close()


class Scanner:
    """It holds a port from the start, and refuses connections until `accept` is first called."""

    def __init__(self):
        self.socket = socket.socket()
        self.socket.bind((LOOPBACK, 0))
        self.socket.settimeout(PATIENCE_S)
        self.address, self.peers = Address(*self.socket.getsockname()), []

    def accept(self):
        self.socket.listen()
        self.peers.append(Peer(self.socket.accept()[0]))
        return self.peers[-1]

    def close(self):
        for each in (*self.peers, self.socket):
            each.close()
