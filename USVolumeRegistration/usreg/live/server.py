"""Sending the same messages to every program that connects."""

import logging
import socket
from contextlib import suppress
from threading import Event, Thread

from usreg.errors import InputError
from usreg.live.address import Address
from usreg.live.connection import Connection

MOST_CLIENTS = 16
_POLL_S = 0.1
_log = logging.getLogger(__name__)


class Server:
    """What clients send is read and dropped. A slow client misses messages, and delays no other."""

    def __init__(self, address: Address) -> None:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            self._listener = socket.create_server(address, family=family)
        except OSError as error:
            raise InputError(f"cannot listen on {address}: {error.strerror}") from None
        self._listener.settimeout(_POLL_S)  # closing a socket does not wake a thread that waits in accept
        self.address = Address(*self._listener.getsockname()[:2])
        """With the port that the system chose, if 0 was asked for."""
        self._clients: list[Connection] = []
        self._joined, self._closed = Event(), Event()
        self._acceptor = Thread(target=self._accept_all, daemon=True)
        _log.info("Listening on %s", self.address)
        self._acceptor.start()

    def wait_for_client(self) -> None:
        """Until the first has connected."""
        while not self._joined.wait(_POLL_S):  # on Windows, Ctrl+C does not end a wait that has no limit
            pass

    def send(self, data: bytes) -> None:
        for client in self._connected():
            client.send(data)

    def close(self, last: bytes = b"") -> None:
        self._closed.set()
        self._acceptor.join()
        self._listener.close()
        for client in self._clients:
            client.close(last)

    def _connected(self) -> list[Connection]:
        return [client for client in self._clients if not client.ended.is_set()]

    def _accept_all(self) -> None:
        while not self._closed.is_set():
            with suppress(TimeoutError, ConnectionError):  # nobody came, or left again at once
                self._admit(*self._listener.accept())

    def _admit(self, peer: socket.socket, origin: tuple[str, int]) -> None:
        if len(clients := self._connected()) >= MOST_CLIENTS:
            _log.warning("Turned away %s: %d programs are connected already", origin[0], len(clients))
            peer.close()
            return
        peer.settimeout(None)
        self._clients = [*clients, Connection(peer)]
        _log.info("%s has connected", origin[0])
        self._joined.set()
