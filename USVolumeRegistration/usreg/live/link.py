"""Tracking the images of an OpenIGTLink server."""

import logging
from collections.abc import Iterator

import numpy as np

from usreg.errors import InputError
from usreg.live.address import Address
from usreg.live.client import Client
from usreg.live.inbox import Inbox
from usreg.live.messages import unpack_volume
from usreg.live.reply import Reply
from usreg.live.server import Server
from usreg.live.wire import Message
from usreg.tracking.tracker import Tracker

SILENCE_S = 2.0
NO_TIMESTAMP = 0
_NO_IMAGE = Reply("no-image", "No image is arriving. Check the scanner and the connection.")
_STOPPED = Reply("stopped", "usreg live has stopped, so the pose no longer follows the probe.")
_FAILED = Reply("tracker-failed", "The tracker failed on this image. The output of usreg live has the error.")
_log = logging.getLogger(__name__)


class Link:
    """Replies go back to `source`, or with `publish` to the programs that connect to that address.

    `image` names the stream to track. `ct_to_reference` is the first fusion: the `moving_to_fixed` of `usreg.locate`.
    """

    def __init__(
        self,
        tracker: Tracker,
        source: Address,
        *,
        publish: Address | None = None,
        image: str | None = None,
        ct_to_reference: np.ndarray | None = None,
    ) -> None:
        self._tracker = tracker
        self._reference_to_ct = None if ct_to_reference is None else np.linalg.inv(ct_to_reference)
        self._last: Reply | None = None
        self.inbox = Inbox(image)
        self.viewers = Server(publish) if publish else None
        self._source = Client(source, self.inbox.put)

    def follow(self) -> Iterator[Reply]:
        """Track the newest image, send the reply and yield it, without end."""
        while True:
            if images := self.inbox.take(SILENCE_S):
                reply = self._track(images)
                if reply.trusted:
                    self.inbox.trust(images[0])
                self._send(reply, images[0].header.timestamp)
                yield reply
            elif self._last is not None:  # or the last verdict would stand for as long as the scanner is silent
                self._send(_NO_IMAGE, NO_TIMESTAMP)

    def close(self) -> None:
        """The images may go on, and the last verdict must not stand beside them."""
        last = _STOPPED.pack(NO_TIMESTAMP, None)
        if self.viewers:
            self.viewers.close(last)
        self._source.close(b"" if self.viewers else last)

    def _track(self, images: tuple[Message, ...]) -> Reply:
        try:
            volumes = tuple(map(unpack_volume, images))
            return Reply.of(self._tracker.update(volumes if len(volumes) > 1 else volumes[0]), self._tracker.state)
        except InputError as error:
            return Reply("unusable-image", str(error))
        except Exception:  # a bug, or no memory: in the middle of a procedure it must cost only this image
            if self._last is not _FAILED:
                _log.exception("The tracker failed")
            return _FAILED

    def _send(self, reply: Reply, timestamp: int) -> None:
        (self.viewers or self._source).send(reply.pack(timestamp, self._reference_to_ct))
        if self._last is None or reply.reason_code != self._last.reason_code:
            _log.info("Following" if reply.trusted else f"LOST: {reply.reason}")
        self._last = reply
