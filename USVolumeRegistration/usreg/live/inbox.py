"""Which of the images that arrive is tracked next."""

import logging
import time

from usreg.live.messages import is_flat
from usreg.live.newest import Newest
from usreg.live.wire import Message

LOYALTY_S = 2.0
_MOST_NAMES_REPORTED = 8
_log = logging.getLogger(__name__)


class Inbox:
    """The newest image of one stream, or the newest two planes of a biplane.

    A server may send several streams, each under its own name and in its own coordinates. Unless `name` chooses one,
    a stream that is trusted shuts out the others, so that the pose does not hop between their coordinates.
    """

    def __init__(self, name: str | None = None) -> None:
        self._chosen = None if name is None else name.encode()
        self._trusted = b"", float("-inf")
        """The stream that was last trusted, and when."""
        self._ignored: set[bytes] = set()
        self._last: Message | None = None
        """The image that came last, unless it made a pair."""
        self._first_of_pair: bytes | None = None
        self._newest: Newest[tuple[Message, ...]] = Newest()

    @property
    def skipped(self) -> int:
        """How many images were replaced by a newer one before their turn came."""
        return self._newest.replaced

    def put(self, image: Message) -> None:
        """Once two names have made a pair, an image of the first waits for its partner, unless it was missed."""
        name, last, self._last = image.header.name, self._last, image
        if last is not None and self._chosen is None and self._wants(last.header.name) and _are_biplane(last, image):
            self._first_of_pair, self._last = last.header.name, None
            self._newest.put((last, image))
        elif name == self._first_of_pair and last is None and is_flat(image):
            pass
        elif self._wants(name):
            self._first_of_pair = None
            self._newest.put((image,))
        elif name not in self._ignored and len(self._ignored) < _MOST_NAMES_REPORTED:
            self._ignored.add(name)
            _log.info("Ignoring the images named %r", name.decode(errors="replace"))

    def take(self, timeout_s: float) -> tuple[Message, ...] | None:
        while (images := self._newest.take(timeout_s)) and not self._wants(images[0].header.name):
            pass  # they arrived before another stream was trusted
        return images

    def trust(self, image: Message) -> None:
        self._trusted = image.header.name, time.monotonic()

    def _wants(self, name: bytes) -> bool:
        if self._chosen is not None:
            return name == self._chosen
        trusted, when = self._trusted
        return name == trusted or time.monotonic() - when > LOYALTY_S


def _are_biplane(first: Message, second: Message) -> bool:
    """Two 2D images of one moment, under two names. A timestamp of 0 names no moment."""
    same_moment = first.header.timestamp == second.header.timestamp != 0
    return same_moment and first.header.name != second.header.name and is_flat(first) and is_flat(second)
