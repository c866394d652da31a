"""A row that does what `usreg track` does."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import nan
from pathlib import Path
from typing import Any

import PIL.Image
from PIL.Image import Image

from usreg.batch.jobs.job import Job
from usreg.batch.outcome import Outcome
from usreg.batch.pairs import Row
from usreg.errors import InputError
from usreg.files.atomic import written_together
from usreg.recordings import Recording
from usreg.reports.picture import draw_picture
from usreg.reports.track import write_frames, write_transforms
from usreg.reports.track_plot import write_plot
from usreg.result import Registration
from usreg.scan.echoes import as_volume_or_plane
from usreg.scan.inputs import as_mask
from usreg.tracking.tracker import Tracker


class Track(Job):
    ENDINGS = (".seq.mrb", ".csv", ".png")

    def __init__(self, row: Row, spacing: str, options: dict[str, Any]) -> None:
        super().__init__(row, spacing, {name: value for name, value in options.items() if name != "method"})
        self._reference = Recording.read(row.choice("fixed", spacing), "reference")
        self._mask = as_mask(row.path("fixed_mask"), "reference")
        chosen = row.choice("moving", spacing)
        self._sequence, self._typed = chosen.read_sequence(), self._reference.typed | chosen.typed("sequence")
        text = row.cells["landmark_frame"]
        self._marked = replace(chosen, frame=text).numbers(self._sequence) if text else []
        if len(self._marked) != 1 and (text or row.cells["moving_landmarks"]):
            raise InputError("landmark_frame must name the one frame of the sequence that moving_landmarks are in")

    def inputs(self) -> list[object]:
        return [*self._reference.frames, self._typed, *self._sequence.frames, self._mask]

    def run(self) -> list[Registration]:
        tracker = Tracker(self._reference.frames, mask=self._mask, **self.options)
        return [tracker.update(frame).made_with(**self._typed) for frame in self._sequence.frames]

    def write(self, results: list[Registration], folder: Path) -> tuple[str, ...]:
        """They are written even if frames are lost, and mark those."""
        transforms, table, self._plot = paths = [folder / (self.row.stem + ending) for ending in self.ENDINGS]
        with written_together():
            write_transforms(results, self._sequence, transforms)
            write_frames(results, self._sequence, self._reference.numbers, table)
            write_plot(results, self._sequence.times, self._plot)
        return tuple(path.name for path in paths)

    def pictures(self, results: list[Registration]) -> Iterator[Image]:
        with PIL.Image.open(self._plot) as plot:
            yield plot
        number, result = self._shown(results)
        fixed = self._reference.at(result.signs.get("frame", 0)).volume
        yield draw_picture(fixed, as_volume_or_plane(self._sequence.frames[number], "live"), result)

    def sum_up(self, results: list[Registration]) -> Outcome:
        reasons = Counter(result.reason for result in results if not result.trusted)
        lost = f"{reasons.total()} of {len(results)} frames lost. {reasons.most_common(1)[0][0]}" if reasons else ""
        number, result = self._shown(results)
        frames = {"frames": len(results), "frames_lost": reasons.total(), "frame": number}
        return Outcome(self.row, result, lost=lost, frames=frames)

    def _shown(self, results: list[Registration]) -> tuple[int, Registration]:
        """The frame that stands for the row: the one with the landmarks, or else the trusted one that moved most."""
        number = max(self._marked or range(len(results)), key=lambda n: (results[n].trusted, results[n].shift_mm))
        result = replace(results[number], similarity_before=nan)  # a tracker measures it at the last pose
        # A lost frame's expected error is that of the pose that was rejected, not of the one that is held.
        return number, result if result.trusted else replace(result, expected_error_mm=nan)
