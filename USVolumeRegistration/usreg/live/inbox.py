"""Which of the images that arrive is tracked next."""

import logging
import time

from usreg.live.newest import Newest
from usreg.live.wire import Message

LOYALTY_S = 2.0
_MOST_NAMES_REPORTED = 8
_log = logging.getLogger(__name__)


class Inbox:
    """The newest image of one stream.

    A server may send several streams, each under its own name and in its own coordinates. Unless `name` chooses one,
    a stream that is trusted shuts out the others, so that the pose does not hop between their coordinates.
    """

    def __init__(self, name: str | None = None) -> None:
        self._chosen = None if name is None else name.encode()
        self._trusted = b"", float("-inf")
        """The stream that was last trusted, and when."""
        self._ignored: set[bytes] = set()
        self._newest: Newest[Message] = Newest()

    @property
    def skipped(self) -> int:
        """How many images were replaced by a newer one before their turn came."""
        return self._newest.replaced

    def put(self, image: Message) -> None:
        name = image.header.name
        if self._wants(name):
            self._newest.put(image)
        elif name not in self._ignored and len(self._ignored) < _MOST_NAMES_REPORTED:
            self._ignored.add(name)
            _log.info("Ignoring the images named %r", name.decode(errors="replace"))

    def take(self, timeout_s: float) -> Message | None:
        while (image := self._newest.take(timeout_s)) and not self._wants(image.header.name):
            pass  # it arrived before another stream was trusted
        return image

    def trust(self, image: Message) -> None:
        self._trusted = image.header.name, time.monotonic()

    def _wants(self, name: bytes) -> bool:
        if self._chosen is not None:
            return name == self._chosen
        trusted, when = self._trusted
        return name == trusted or time.monotonic() - when > LOYALTY_S
