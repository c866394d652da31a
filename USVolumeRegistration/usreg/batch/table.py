"""results.csv."""

import csv
from math import isfinite
from pathlib import Path

from usreg.batch.outcome import Outcome
from usreg.files import atomic_write

RESULTS = "results.csv"

_MEASURES = (
    *("expected_error_mm", "rotation_deg", "shift_mm", "overlap"),
    *("similarity_before", "similarity_after", "seconds"),
)
_COLUMNS = ("line", "fixed", "moving", "status", "transform", "reason", *_MEASURES, "device")


def write_results(outcomes: list[Outcome], path: Path) -> None:
    with atomic_write(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace", newline="") as stream:
        writer = csv.DictWriter(stream, _COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows(map(_row, outcomes))


def _row(outcome: Outcome) -> dict[str, str | float]:
    pair, result = outcome.pair, outcome.result
    text = {
        "fixed": pair.cells["fixed"],
        "moving": pair.cells["moving"],
        "status": outcome.status,
        "transform": pair.transform_name if outcome.status == "trusted" else "",
        "reason": outcome.reason,
        "device": result.device if result else "",
    }
    measures = {name: float(getattr(result, name)) for name in _MEASURES} if result else {}
    numbers = {name: round(value, 3) for name, value in measures.items() if isfinite(value)}
    return {"line": pair.line, **{name: _inert(cell) for name, cell in text.items()}, **numbers}


def _inert(cell: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
