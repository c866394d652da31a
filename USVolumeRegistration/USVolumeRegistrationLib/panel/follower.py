"""Follow: keep the output transform up to date while a volume node's image changes."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from usreg import InputError, Registration, Volume
from USVolumeRegistrationLib.panel.status import BAD, DOUBT, GOOD, Status, motionLine
from USVolumeRegistrationLib.process.messages import Streamed
from USVolumeRegistrationLib.process.worker import Worker
from USVolumeRegistrationLib.scene.request import Request
from USVolumeRegistrationLib.scene.volumes import gridOf, hasVoxels, inProbeFrame

STALE_SECONDS = 1.0
"""A pose from a volume older than this is not live. The slowest scanners send five volumes a second."""
RATE_SECONDS = 2.0
TICK_MS = 250


class Follower:
    """Has one volume at the child at a time. Of those that arrive meanwhile, only the newest is sent."""

    def __init__(
        self,
        request: Request,
        worker: Worker,
        onTrusted: Callable[[Registration], None],
        onChanged: Callable[[], None],
    ) -> None:
        self._request, self._worker, self._onTrusted, self._onChanged = request, worker, onTrusted, onChanged
        self.node = node = request.moving
        self.active = True
        self.updates = 0
        self.latest: Registration | None = None
        self.learning = False
        """Whether the tracker is recording a heartbeat at a new view."""
        self._trouble = ""
        """Why the last volume gave no pose."""
        self._unsent = True
        self._childTracks = True
        self._takenAt = 0.0
        self._grid: object = None
        """Of the last image that was tracked. Its pose says nothing of an image on another grid."""
        self._secondSeen = _modified(request.secondPlane)
        self._times: deque[float] = deque()
        self._tag = node.AddObserver(node.ImageDataModifiedEvent, self._onFrame)
        self._soon, self._tick = qt.QTimer(), qt.QTimer()
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", self.proceed)
        self._tick.connect("timeout()", onChanged)
        self._tick.start(TICK_MS)

    def proceed(self) -> None:
        """Give the child its next job, if it is free."""
        if self._worker.busy or not self._worker.running:
            return
        if self.active and self._unsent:
            self._unsent = False
            try:
                arguments = {"volume": Streamed(inProbeFrame(self.node)), "secondPlane": self._secondPlane()}
                onTracked = partial(self._onTracked, time.monotonic(), gridOf(self.node))
                self._worker.send("track", arguments, onTracked, self._onUnusable)
            except (InputError, OSError) as error:
                self._onUnusable(str(error))
        elif not self.active and self._childTracks:
            self._childTracks = False
            self._worker.send("stopTracking", {}, lambda _none: self._onChanged())

    def stop(self, failed: bool = False) -> None:
        """The warning outlasts this, since the volumes may go on arriving under a pose that no longer follows."""
        self._unsent |= failed or self._worker.busy
        self.active = False
        self._tick.stop()
        self.proceed()

    def close(self) -> None:
        self.active = self._childTracks = False
        self._tick.stop()
        self._soon.stop()
        self.node.RemoveObserver(self._tag)

    def warning(self) -> str:
        """For the views. Empty if the overlay belongs to the volume on show."""
        if not self.active:
            return _("NOT FOLLOWING") if self._unsent or self._trouble else ""
        if self._trouble:
            return _("LEARNING THIS VIEW") if self.learning else _("TRACKING LOST")
        if not self._hasPose():
            return _("NOT FOLLOWING YET")
        if time.monotonic() - self._takenAt > STALE_SECONDS:
            return _("NOT LIVE")
        return ""

    def status(self) -> Status:
        if self._trouble and self.learning:
            return Status(
                _("Learning this view. Hold the probe still, and do not rely on the overlay yet."), self._trouble, DOUBT
            )
        if self._trouble:
            return Status(_("Tracking lost. Do not rely on the overlay."), self._trouble, BAD)
        if not (self.latest and self._hasPose()):
            return Status(_("Preparing to follow…"))
        if self.warning():
            if self._worker.busy or self._unsent:
                text = _("The computer is not keeping up: the pose is {seconds:.0f} s old.")
            else:
                text = _("No new image has arrived for {seconds:.0f} s. Check the scanner and its connection.")
            details = text.format(seconds=time.monotonic() - self._takenAt)
            return Status(_("Not live. Do not rely on the overlay."), details, BAD)
        span = self._times[-1] - self._times[0]
        headline = _("Following, and learning this view") if self.learning else _("Following")
        if span:
            headline = _("{state}: {rate:.1f} images a second").format(
                state=headline, rate=(len(self._times) - 1) / span
            )
        return Status(headline, motionLine(self.latest, self._request), GOOD, self.latest.expected_error_mm)

    def _hasPose(self) -> bool:
        return self._grid == gridOf(self.node)

    def _secondPlane(self) -> Volume | None:
        """Its node keeps the last image once the scanner has left biplane mode, so only a new one counts."""
        seen, self._secondSeen = self._secondSeen, _modified(self._request.secondPlane)
        node = self._request.secondPlaneOf(self.node)
        return inProbeFrame(node) if node and self._secondSeen > seen else None

    def _onFrame(self, _node: slicer.vtkMRMLVolumeNode, _event: str) -> None:
        self._unsent = True
        if self.active:
            self._soon.start(0)  # The sender may still be writing the geometry, or signal one volume twice.

    def _onUnusable(self, why: str) -> None:
        """Whatever is wrong with one image, the next may be good."""
        if self.active:
            self._trouble, self.learning = why, False
        self.proceed()
        self._onChanged()

    def _onTracked(self, takenAt: float, grid: object, reply: dict[str, Any]) -> None:
        if not self.active:
            self.proceed()
            return
        warning, result = self.warning(), reply["result"]
        self.learning, self._grid = reply["state"] == "learning", grid
        self.latest, self._takenAt, self._trouble = result, takenAt, "" if result.trusted else result.reason
        self.updates += 1
        self._times.append(time.monotonic())
        while len(self._times) > 2 and self._times[-1] - self._times[0] > RATE_SECONDS:
            self._times.popleft()
        self.proceed()  # First, so that the child works while the scene is updated.
        if result.trusted:
            self._onTrusted(result)
        if self.warning() != warning:  # All else waits for the next tick.
            self._onChanged()


def _modified(node: slicer.vtkMRMLVolumeNode | None) -> int:
    return node.GetImageData().GetMTime() if node and hasVoxels(node) else 0
