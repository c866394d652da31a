"""A persistent child process that does one job at a time, so that Slicer never waits and torch loads once."""

import logging
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from USVolumeRegistrationLib.process.messages import Codec


class Worker:
    def __init__(self, onReady: Callable[[], None], onError: Callable[[str], None]) -> None:
        """`onError` gets a sentence for the user when a job fails or the child dies."""
        self._onReady, self._onError = onReady, onError
        self._onDone: Callable[[Any], None] | None = None
        self._onFailed = onError
        self._codec: Codec | None = None
        self._received = b""
        self._lastWords = ""
        self.ready = False
        self.process = qt.QProcess()
        self.process.setWorkingDirectory(str(Path(__file__).parents[2]))
        self.process.connect("readyReadStandardOutput()", self._readReplies)
        self.process.connect("readyReadStandardError()", self._readLog)
        self.process.connect("finished(int,QProcess::ExitStatus)", self._onFinished)
        self.process.connect("errorOccurred(QProcess::ProcessError)", self._onProcessError)

    @property
    def running(self) -> bool:
        return self._codec is not None

    @property
    def busy(self) -> bool:
        return self._onDone is not None

    def start(self, device: str) -> None:
        if not self.running:
            folder = tempfile.mkdtemp(prefix="USVolumeRegistration-", dir=slicer.app.temporaryPath)
            self._codec = Codec(Path(folder))
            self._received, self._lastWords = b"", ""
            arguments = ["-m", "USVolumeRegistrationLib.process.child", folder, device]
            self.process.start(shutil.which("PythonSlicer") or "PythonSlicer", arguments)

    def send(
        self,
        job: str,
        arguments: dict[str, Any],
        onDone: Callable[[Any], None],
        onFailed: Callable[[str], None] | None = None,
    ) -> None:
        """Run one of `jobs.JOBS`. The voxels are copied before this returns. `onFailed` replaces `onError` for it."""
        if self._codec:  # If not, the child's end or its failure to start has been reported already.
            self.process.write(self._codec.encode({"job": job, "arguments": arguments}))
            self._onDone, self._onFailed = onDone, onFailed or self._onError

    def stop(self) -> None:
        """End the child, drop its job and delete its files."""
        folder = self._codec.folder if self._codec else None
        self._codec, self._onDone, self.ready = None, None, False
        if self.process.state() != qt.QProcess.NotRunning:
            self.process.closeWriteChannel()
            self.process.kill()
            self.process.waitForFinished(3000)
        if folder:
            shutil.rmtree(folder, ignore_errors=True)

    def _readReplies(self) -> None:
        *lines, self._received = (self._received + self.process.readAllStandardOutput().data()).split(b"\n")
        for line in lines:
            if self._codec and line.startswith(b"{"):
                self._handle(self._codec.decode(line))

    def _handle(self, reply: dict[str, Any]) -> None:
        if "ready" in reply:
            self.ready = True
            self._onReady()
        elif onDone := self._onDone:
            self._onDone = None
            if "error" in reply:
                self._onFailed(reply["error"])
            else:
                onDone(reply["value"])

    def _readLog(self) -> None:
        if text := self.process.readAllStandardError().data().decode(errors="replace").strip():
            logging.getLogger(__name__).warning(text)
            self._lastWords = text.splitlines()[-1]

    def _onFinished(self, _code: int, _status: int) -> None:
        if self.running:
            self.stop()
            text = _("The background process stopped. The scene is unchanged, and the next click starts a new one.")
            self._onError(f"{text}\n{self._lastWords}".strip())

    def _onProcessError(self, error: int) -> None:
        if error == qt.QProcess.FailedToStart:
            self.stop()
            self._onError(_("PythonSlicer could not be started: {cause}").format(cause=self.process.errorString()))
