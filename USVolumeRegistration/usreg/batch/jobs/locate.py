"""A row that does what `usreg locate` does."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from PIL.Image import Image

from usreg.batch.jobs.job import Job
from usreg.batch.outcome import Outcome
from usreg.batch.pairs import Row
from usreg.ct.choices import Views
from usreg.errors import InputError
from usreg.reports.showing import draw_views
from usreg.result import Registration

_ANSWERS = dict.fromkeys(("yes", "true", "1", "1.0"), True) | dict.fromkeys(("", "no", "false", "0", "0.0"), False)


class Locate(Job):
    def __init__(self, row: Row, spacing: str, options: dict[str, Any]) -> None:
        super().__init__(row, spacing, options)
        if (answer := row.cells["same_phase"].lower()) not in _ANSWERS:
            raise InputError(f"same_phase must be yes, no or empty, got {row.cells['same_phase']}")
        self._same_phase = _ANSWERS[answer]
        us, ct = row.choice("fixed", spacing), row.choice("moving", "").path
        self._views = Views.read(us, ct, row.path("esophagus"), row.start(), read_phase(row.cells["phase"]))
        if second := row.path("second_plane"):
            self._views = self._views.with_second_plane(replace(us, path=second))

    def inputs(self) -> list[object]:
        views = self._views
        images = [*views.us, *views.second_plane, views.typed, *views.ct.frames, views.ct.stated_index]
        return [*images, views.esophagus, views.initial, views.phase, self._same_phase]

    def run(self) -> list[Registration]:
        return [self._views.locate(self._same_phase, self.options["device"])]

    def pictures(self, results: list[Registration]) -> Iterator[Image]:
        yield draw_views(self._views, results[0])

    def sum_up(self, results: list[Registration]) -> Outcome:
        signs = results[0].signs
        return Outcome(self.row, results[0], frames={n: int(signs[n]) for n in ("us_frame", "ct_frame") if n in signs})


def read_phase(text: str) -> float | None:
    """A share of the heartbeat, or a percentage, as a scanner labels the frames of a gated CT."""
    try:
        return float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1) if text else None
    except ValueError:
        raise InputError(f"phase: expected a share of the heartbeat such as 0.7 or 70%, got {text}") from None
