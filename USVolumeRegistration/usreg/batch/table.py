"""results.csv."""

from pathlib import Path

from usreg.batch.outcome import Outcome
from usreg.batch.pairs import column_of
from usreg.files.table import write_table
from usreg.reports.track import ORIGIN, origin

RESULTS = "results.csv"

_MEASURES = (
    *("expected_error_mm", "rotation_deg", "shift_mm", "overlap"),
    *("similarity_before", "similarity_after", "seconds"),
)
_COLUMNS = (
    *("line", "fixed", "moving", "status", "transform", "reason", *_MEASURES, "device", "task"),
    *("landmarks", "landmark_error_mm", "landmark_error_max_mm", "landmark_error_before_mm"),
    *("frames", "frames_lost", "frame", "us_frame", "ct_frame", *ORIGIN),
)


def write_results(outcomes: list[Outcome], path: Path) -> None:
    kept = _kept_columns(outcomes)
    rows = (_row(each) | {name: each.pair.written[n][1] for name, n in kept.items()} for each in outcomes)
    write_table((*_COLUMNS, *kept), rows, path)


def _kept_columns(outcomes: list[Outcome]) -> dict[str, int]:
    """The list's columns, each under a name that no other column has."""
    kept: dict[str, int] = {}
    for n, (heading, _) in enumerate(outcomes[0].pair.written):
        if column_of(heading) not in ("fixed", "moving") and (heading or any(o.pair.written[n][1] for o in outcomes)):
            name = heading or f"column_{n + 1}"
            while name.casefold() in map(str.casefold, (*_COLUMNS, *kept)):
                name = f"list_{name}"
            kept[name] = n
    return kept


def _row(outcome: Outcome) -> dict[str, str | float]:
    pair, result = outcome.pair, outcome.result
    row: dict[str, str | float] = {
        "line": pair.line,
        **{role: pair.cells[column] for role, column in pair.images.items()},
        "status": outcome.status,
        "transform": outcome.files[0] if outcome.files else "",
        "reason": outcome.reason,
        "task": pair.task,
    }
    if result is None:
        return row
    measures = {name: float(getattr(result, name)) for name in _MEASURES} | outcome.landmark_errors | outcome.frames
    return {**row, "device": result.device, **{name: round(n, 3) for name, n in measures.items()}, **origin(result)}
