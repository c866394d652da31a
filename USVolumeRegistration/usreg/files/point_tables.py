"""Tables of points, as people and spreadsheets save them."""

import re
from pathlib import Path

import numpy as np

from usreg.errors import InputError
from usreg.files.table import DELIMITERS, Rows, split_rows
from usreg.volume import FLIP

_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.I)
_NO_VALUE = r"#(?:\w+/\w+!?|[^\W\d]+[!?]|NV\b)|#{3,}(?=[,;\t])|(?:n/?a|nan|null|none|inf)\b"  # of a failed formula
_COMMENT = re.compile(rf"^[ \t]*(?!{_NO_VALUE})#.*", re.M | re.I)
_AXIS = re.compile(r"(?:pos(?:ition)?[ _.]?)?([xyzlpras])(?:eft|ight|osterior|nterior|uperior)?(?:[\W_]+(\w+)\W*)?")
_SUMMARIES = ("total", "totals", "sum", "mean", "average")
_LABELS = ("label", "name", "landmark")
_MILLIMETRES = {None: 1.0, "mm": 1.0, "lps": 1.0, "ras": 1.0, "cm": 10.0, "m": 1000.0}
Axes = dict[str, tuple[int, float]]
"""For the letter of each axis, in order: its column, and its unit in mm."""


def points_from_table(text: str, path: Path) -> tuple[np.ndarray, list[str]]:
    """(n, 3) points in RAS mm, and their labels, which may be empty.

    Rows are RAS unless the columns are called l, p and s, or the heading says LPS.
    Raises ValueError for a text with no point in it.
    """
    text = _COMMENT.sub("", text)
    rows = max((_split(text, delimiter) for delimiter in (*DELIMITERS[::-1], " ")), key=_rows_of_numbers)
    if not _rows_of_numbers(rows):
        raise ValueError
    start, columns = _heading(rows, path)
    header = [cell.lower() for cell in rows[start - 1][1]] if columns else []
    placed = [row for row in rows[start:] if dict(zip(header, row[1], strict=False)).get("defined") != "0"]
    placed = [(line, cells) for line, cells in placed if cells[0].lower().rstrip(":") not in _SUMMARIES]
    picked = [(line, _coordinates(cells, [column for column, _ in columns.values()])) for line, cells in placed]
    points = _numbers(picked, path) * ([scale for _, scale in columns.values()] or 1)
    words = set(re.findall("[a-z]+", " ".join(cell.lower() for _, cells in rows[:start] for cell in cells)))
    is_lps = "l" in columns or ("r" not in columns and "lps" in words and "ras" not in words)
    return points @ FLIP[:3, :3] if is_lps else points, [_label(cells, header) for _, cells in placed]


def _label(cells: list[str], header: list[str]) -> str:
    """The cell under a heading such as "label", or else the first that is no number."""
    named = [cell for cell, title in zip(cells, header, strict=False) if title in _LABELS]
    return next(iter(named or (cell for cell in cells if cell and not _NUMBER.fullmatch(cell))), "")


def _split(text: str, delimiter: str) -> Rows:
    """In a list that was typed, some rows may be parted by spaces alone."""
    rows = split_rows(text, delimiter)
    return [
        (line, cells[0].split() if len(cells) == 1 and _count(cells[0].split()) >= 3 else cells) for line, cells in rows
    ]


def _count(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _rows_of_numbers(rows: Rows) -> int:
    return sum(_count(cells) >= 3 for _, cells in rows)


def _heading(rows: Rows, path: Path) -> tuple[int, Axes]:
    """How many rows are titles or the header, and the columns that it names. A broken point is never a title."""
    for n, (_, cells) in enumerate(rows):
        if axes := _axes(cells):
            return n + 1, axes
    failed = (any(re.match(_NO_VALUE, cell, re.I) for cell in cells) for _, cells in rows)
    numeric = (_count(cells) > 1 or (_count(cells) and len(cells) >= 3 and any(cells[1:])) for _, cells in rows)
    start = next(n for n, signs in enumerate(zip(failed, numeric, strict=True)) if any(signs))
    if start and sum(map(bool, rows[start - 1][1])) >= 3:
        raise InputError(f"{path}, line {rows[start - 1][0]}: call the columns r, a and s, or l, p and s")
    return start, {}


def _numbers(rows: Rows, path: Path) -> np.ndarray:
    """A comma is a decimal one, unless the table has decimal points too."""
    with_points = any("." in cell for _, cells in rows for cell in cells)
    for line, cells in rows:
        if not _count(cells) == len(cells) == 3 or (with_points and "," in "".join(cells)):
            got = " | ".join(cells)[:60]
            raise InputError(f"{path}, line {line}: expected three numbers, got {got}; mend or delete that row")
    numbers = [[cell.replace(",", ".").replace("−", "-") for cell in cells] for _, cells in rows]
    return np.array(numbers, dtype=np.float64).reshape(-1, 3)


def _axes(cells: list[str]) -> Axes:
    """Empty unless this row names all three."""
    found = {n: match for n, cell in enumerate(cells) if (match := _AXIS.fullmatch(cell.lower()))}
    named = {match[1]: (n, _MILLIMETRES[match[2]]) for n, match in found.items() if match[2] in _MILLIMETRES}
    return next(({axis: named[axis] for axis in axes} for axes in ("lps", "ras", "xyz") if set(axes) <= set(named)), {})


def _coordinates(cells: list[str], columns: list[int]) -> list[str]:
    """With no header, a label may stand before or after the three numbers."""
    if columns:
        return [cells[column] if column < len(cells) else "" for column in columns]
    filled = list(filter(None, cells))
    numeric = [bool(_NUMBER.fullmatch(cell)) for cell in filled]
    return (
        filled[1:]
        if numeric == [False, True, True, True]
        else filled[:3]
        if numeric == [True] * 3 + [False]
        else filled
    )
