"""The list of pairs, as people and spreadsheets save it."""

import csv
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from usreg.errors import InputError
from usreg.files.choices import Choice
from usreg.files.table import DELIMITERS, Rows, read_text, split_rows
from usreg.scan.inputs import as_mask, as_matrix

_ROLES = ("fixed", "moving")
_CHOICES = tuple(role + option for role in _ROLES for option in ("", "_frame", "_spacing", "_r_waves"))
_OPTIONS = ("fixed_mask", "moving_mask", "initial")
_COLUMNS = (*_CHOICES, *_OPTIONS)
_SPELLINGS = {column.replace("_", "") + plural: column for column in _COLUMNS for plural in ("", "s")}


@dataclass(frozen=True)
class Row:
    """One row of the list."""

    line: int
    cells: dict[str, str]
    """The text in each known column, "" if empty or absent."""
    folder: Path
    split: bool = False
    """Whether a comma within a number seems to have split its cell."""

    def choice(self, role: str, default_spacing: str) -> Choice:
        if not self.cells[role]:
            raise InputError(f"the {role} cell is empty")
        if self.split:
            raise InputError("the row has more cells than the header; put quotes around a cell that holds a comma")
        spacing = self.cells[f"{role}_spacing"] or default_spacing
        frames, r_waves = self.cells[f"{role}_frame"], self.cells[f"{role}_r_waves"]
        return Choice(self._path(role), frames, spacing, r_waves)

    def options(self) -> dict[str, Any]:
        """The masks and the first pose that the row names, read, as arguments of `usreg.register`."""
        options: dict[str, Any] = {"initial": as_matrix(self._path("initial"))} if self.cells["initial"] else {}
        masks = {f"{role}_mask": role for role in _ROLES if self.cells[f"{role}_mask"]}
        return options | {column: as_mask(self._path(column), role) for column, role in masks.items()}

    @property
    def paths(self) -> list[Path]:
        return [self._path(column) for column in (*_ROLES, *_OPTIONS) if self.cells[column]]

    def _path(self, column: str) -> Path:
        """A list that was made on Windows has backslashes."""
        path = self.folder / self.cells[column]
        return path if os.path.lexists(path) else self.folder / self.cells[column].replace("\\", "/")

    @property
    def transform_name(self) -> str:
        """A safe name for the pair's transform. It depends on this row alone, so rows can be added or reordered."""
        moving = Path(self.cells["moving"])
        stem = re.sub(r"(\.seq)?\.\w+(\.gz)?$", "", moving.name, flags=re.IGNORECASE)
        label = re.sub(r"\W+", "-", f"{moving.parent.name} {stem}")[-50:].strip("-")
        cells = [self.cells[column] for column in (_COLUMNS if any(map(self.cells.get, _OPTIONS)) else _CHOICES)]
        return f"{label or 'pair'}-{hashlib.sha256(repr(cells).encode()).hexdigest()[:8]}.tfm"


def read_pairs(path: Path) -> list[Row]:
    """The rows below the first one that names both a fixed and a moving column."""
    text = read_text(path)
    try:
        tables = [split_rows(text, delimiter) for delimiter in DELIMITERS]
    except csv.Error:
        tables = []
    for rows in tables:
        for n, (_, cells) in enumerate(rows):
            header = [_SPELLINGS.get(re.sub(r"[\W_]+", "", cell.lower()), cell) for cell in cells]
            if set(_ROLES) <= set(header):
                return _pairs(path, header, rows[n + 1 :])
    raise InputError(f"{path}: no row names the two columns, fixed and moving")


def _pairs(path: Path, header: list[str], rows: Rows) -> list[Row]:
    if twice := [column for column in _COLUMNS if header.count(column) > 1]:
        raise InputError(f"{path}: two columns are called {twice[0]}")
    if not rows:
        raise InputError(f"{path}: it lists no pairs")
    pairs = []
    for line, cells in rows:
        named = dict(zip(header, cells, strict=False))
        split = len(cells) > len(header) and cells[len(header)].isdecimal() and cells[len(header) - 1][-1:].isdecimal()
        pairs.append(Row(line, {column: named.get(column, "") for column in _COLUMNS}, path.parent, split))
    return pairs
