"""One TCP connection, which neither end can make the other wait on."""

import socket
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread

from usreg.live.newest import Newest
from usreg.live.wire import Message, read_messages

LINGER_S = 1.0
_KEEPALIVE = {"TCP_KEEPIDLE": 3, "TCP_KEEPALIVE": 3, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 5}
"""A pulled cable closes nothing, so TCP is told to probe a silent peer. macOS has the second name for the first."""


class Connection:
    """A thread reads all that arrives, and gives each IMAGE to `on_image`. Another sends the newest data."""

    def __init__(self, peer: socket.socket, on_image: Callable[[Message], None] | None = None) -> None:
        self.ended = Event()
        self.cause = ""
        """Why it ended."""
        self._peer, self._on_image = peer, on_image
        self._outbox: Newest[bytes] = Newest()
        self._last = b""
        self._sender = Thread(target=self._send_all, daemon=True)
        self._sender.start()
        Thread(target=self._read_all, daemon=True).start()

    def send(self, data: bytes) -> None:
        """Returns at once. Data that has not begun to leave is replaced, so `data` must be whole messages."""
        self._outbox.put(data)

    def close(self, last: bytes = b"") -> None:
        """Send what is left and then `last`, and give the other end a moment to read it."""
        self._last = last
        self._outbox.close()
        self.ended.wait(LINGER_S)
        self._shut(socket.SHUT_RDWR)
        self.ended.wait()

    def _read_all(self) -> None:
        try:
            _tune(self._peer)
            for message in read_messages(self._peer, (b"IMAGE",) if self._on_image else ()):
                if self._on_image:
                    self._on_image(message)
        except OSError as error:
            self.cause = error.strerror or str(error)
        finally:
            self._outbox.close()
            self._shut(socket.SHUT_RDWR)
            self._sender.join()
            self._peer.close()
            self.ended.set()

    def _send_all(self) -> None:
        with suppress(OSError):  # the reader meets the same fault, and reports it
            while (data := self._outbox.take()) is not None:
                self._peer.sendall(data)
            self._peer.sendall(self._last)
        self._shut(socket.SHUT_WR)

    def _shut(self, how: int) -> None:
        with suppress(OSError):  # it is closed already
            self._peer.shutdown(how)


def _tune(peer: socket.socket) -> None:
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a short reply waits for the last one's receipt
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            peer.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
