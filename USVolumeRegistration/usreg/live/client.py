"""A connection to a server that is made again whenever it ends."""

import logging
import socket
from collections.abc import Callable
from threading import Event, Lock, Thread

from usreg.live.address import Address
from usreg.live.connection import Connection
from usreg.live.wire import Message

RETRY_S = 0.25
_CONNECT_S = 3.0
_log = logging.getLogger(__name__)


class Client:
    """The server need not be running yet. `on_image` is called on another thread."""

    def __init__(self, address: Address, on_image: Callable[[Message], None]) -> None:
        self._address, self._on_image = address, on_image
        self._connection: Connection | None = None
        self._closed, self._lock = Event(), Lock()
        Thread(target=self._stay_connected, daemon=True).start()

    def send(self, data: bytes) -> None:
        """Dropped while there is no connection."""
        with self._lock:  # a new connection reads at once, so its first reply can be ready before it is stored
            if self._connection:
                self._connection.send(data)

    def close(self, last: bytes = b"") -> None:
        with self._lock:
            self._closed.set()
        if self._connection:
            self._connection.close(last)

    def _stay_connected(self) -> None:
        reported = ""
        while not self._closed.is_set():
            try:
                peer = socket.create_connection(self._address, _CONNECT_S)
            except OSError as error:
                if reported != (cause := error.strerror or str(error)):
                    _log.warning("Waiting for %s: %s", self._address, reported := cause)
            else:
                reported = ""
                self._use(peer)
            self._closed.wait(RETRY_S)

    def _use(self, peer: socket.socket) -> None:
        with self._lock:
            if self._closed.is_set():
                peer.close()
                return
            _log.info("Connected to %s", self._address)
            peer.settimeout(None)
            self._connection = Connection(peer, self._on_image)
        self._connection.ended.wait()
        if not self._closed.is_set():
            _log.warning("The connection to %s ended: %s", self._address, self._connection.cause)
