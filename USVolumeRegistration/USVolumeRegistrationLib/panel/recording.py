"""Tracking a recorded sequence in the child, one frame at a time, so that it is never copied whole."""

from collections.abc import Callable, Iterator
from typing import Any

from usreg import InputError, Registration, Volume
from USVolumeRegistrationLib.process.messages import Streamed
from USVolumeRegistrationLib.process.worker import Worker


class RecordingRun:
    def __init__(
        self,
        frames: Iterator[tuple[Volume, Volume | None]],
        worker: Worker,
        onProgress: Callable[[int], None],
        onDone: Callable[[list[Registration]], None],
        onError: Callable[[str], None],
    ) -> None:
        self._frames, self._worker = frames, worker
        self._onProgress, self._onDone, self._onError = onProgress, onDone, onError
        self._results: list[Registration] = []

    def proceed(self) -> None:
        try:
            if images := next(self._frames, None):
                self._worker.send("track", {"volume": Streamed(images[0]), "secondPlane": images[1]}, self._onTracked)
                self._onProgress(len(self._results))
            else:
                self._worker.send("stopTracking", {}, lambda _none: self._onDone(self._results))
        except (InputError, OSError) as error:
            text = str(error)
            self._worker.send("stopTracking", {}, lambda _none: self._onError(text))

    def _onTracked(self, reply: dict[str, Any]) -> None:
        self._results.append(reply["result"])
        self.proceed()
