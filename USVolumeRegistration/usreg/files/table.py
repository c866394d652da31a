"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from pathlib import Path

from usreg.files.atomic import atomic_write


def write_table(columns: Sequence[str], rows: Iterable[Mapping[str, str | float]], path: Path) -> None:
    """Cells that a row lacks, and numbers that are not finite, stay empty."""
    with atomic_write(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace", newline="") as stream:
        writer = csv.DictWriter(stream, columns, quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows({column: _inert(cell) for column, cell in row.items()} for row in rows)


def _inert(cell: str | float) -> str | float:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(cell, str):
        return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
    return cell if isfinite(cell) else ""
