"""results.csv."""

from pathlib import Path

from usreg.batch.outcome import Outcome
from usreg.files.table import write_table

RESULTS = "results.csv"

_MEASURES = (
    *("expected_error_mm", "rotation_deg", "shift_mm", "overlap"),
    *("similarity_before", "similarity_after", "seconds"),
)
_COLUMNS = ("line", "fixed", "moving", "status", "transform", "reason", *_MEASURES, "device")


def write_results(outcomes: list[Outcome], path: Path) -> None:
    write_table(_COLUMNS, map(_row, outcomes), path)


def _row(outcome: Outcome) -> dict[str, str | float]:
    pair, result = outcome.pair, outcome.result
    return {
        "line": pair.line,
        "fixed": pair.cells["fixed"],
        "moving": pair.cells["moving"],
        "status": outcome.status,
        "transform": pair.transform_name if outcome.status == "trusted" else "",
        "reason": outcome.reason,
        "device": result.device if result else "",
        **({name: round(float(getattr(result, name)), 3) for name in _MEASURES} if result else {}),
    }
