"""CSV files from spreadsheets, and for them."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from pathlib import Path

from usreg.errors import InputError
from usreg.files.atomic import atomic_write

DELIMITERS = (",", ";", "\t")
Rows = list[tuple[int, list[str]]]
"""The line number and the cells of each row that is not empty."""


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{path}: it is not UTF-8 text, but a workbook, UTF-16 or a Windows code page; save it as 'CSV UTF-8'"
        ) from None


def split_rows(text: str, delimiter: str) -> Rows:
    """Raises csv.Error for what is no table."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    return [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]


def write_table(columns: Sequence[str], rows: Iterable[Mapping[str, str | float]], path: Path) -> None:
    """Cells that a row lacks, and numbers that are not finite, stay empty."""
    with atomic_write(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace", newline="") as stream:
        writer = csv.DictWriter(stream, columns, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow({column: _inert(column) for column in columns})
        writer.writerows({column: _inert(cell) for column, cell in row.items()} for row in rows)


def _inert(cell: str | float) -> str | float:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. A negative number is none."""
    if isinstance(cell, str):
        return f"'{cell}" if re.match(r"\s*([=+@]|-(?!\d+([.,]\d+)?\Z))", cell) else cell
    return cell if isfinite(cell) else ""
