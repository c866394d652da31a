"""A row that does what `usreg register` does."""

from collections.abc import Iterator
from typing import Any

from PIL.Image import Image

from usreg.batch.jobs.job import Job
from usreg.batch.pairs import Row
from usreg.recordings import Recordings
from usreg.reports.picture import draw_picture
from usreg.result import Registration
from usreg.scan.inputs import as_mask


class Register(Job):
    def __init__(self, row: Row, spacing: str, options: dict[str, Any]) -> None:
        super().__init__(row, spacing, options)
        self._recordings = Recordings.read(row.choice("fixed", spacing), row.choice("moving", spacing))
        self._given = {
            "initial": row.start(),
            "fixed_mask": as_mask(row.path("fixed_mask"), "fixed"),
            "moving_mask": as_mask(row.path("moving_mask"), "moving"),
        }

    def inputs(self) -> list[object]:
        fixed, moving = self._recordings.fixed, self._recordings.moving
        return [*fixed.frames, fixed.typed, *moving.frames, moving.typed, *self._given.values()]

    def run(self) -> list[Registration]:
        return [self._recordings.register(**self.options, **self._given)]

    def pictures(self, results: list[Registration]) -> Iterator[Image]:
        fixed, moving = self._recordings.at_like_phases(results[0])
        yield draw_picture(fixed.volume, moving.volume, results[0])
