"""The list of a batch, as people and spreadsheets save it."""

import csv
import hashlib
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from usreg.ct.landmarks import Landmarks, read_pair, read_start
from usreg.errors import InputError
from usreg.files.choices import Choice
from usreg.files.table import DELIMITERS, Rows, read_text, split_rows

TASKS = {"register": ("fixed", "moving"), "locate": ("us", "ct"), "track": ("reference", "sequence")}
"""The columns of each task's two images. The second decides the task, and `fixed` may stand for any first."""
LANDMARKS = ("fixed_landmarks", "moving_landmarks")
_CHOICES = tuple(role + end for role in TASKS["register"] for end in ("", "_frame", "_spacing", "_r_waves"))
_OPTIONS = ("fixed_mask", "moving_mask", "initial")
_SETTINGS = {
    "register": (*_CHOICES, *_OPTIONS),
    "locate": ("fixed_frame", "fixed_spacing", "initial", "esophagus", "phase", "same_phase", "second_plane"),
    "track": ("fixed_frame", "fixed_spacing", "fixed_r_waves", "fixed_mask", "moving_spacing", "landmark_frame"),
}
_FILES = (*(role for roles in TASKS.values() for role in roles), *_OPTIONS, "esophagus", "second_plane", *LANDMARKS)
_COLUMNS = tuple(dict.fromkeys((*_FILES, *(column for columns in _SETTINGS.values() for column in columns))))
_SPELLINGS = {column.replace("_", "") + plural: column for column in _COLUMNS for plural in ("", "s")}


@dataclass(frozen=True)
class Row:
    """One row of the list."""

    line: int
    cells: dict[str, str]
    """The text in each known column, "" if empty or absent."""
    written: tuple[tuple[str, str], ...]
    """The heading and the text of every cell, as in the list."""
    folder: Path
    split: bool = False
    """Whether a comma within a number seems to have split its cell."""

    @property
    def task(self) -> str:
        """The first whose second image is given, or else the first that the list has a column for."""
        named = {column_of(heading) for heading, _ in self.written}
        return max(TASKS, key=lambda task: (bool(self.cells[TASKS[task][1]]), TASKS[task][1] in named))

    @property
    def images(self) -> dict[str, str]:
        """The columns that hold the row's fixed and moving image."""
        first, second = TASKS[self.task]
        return {"fixed": first if self.cells[first] else "fixed", "moving": second}

    @property
    def used(self) -> list[str]:
        """The columns that the row's task reads."""
        return list(dict.fromkeys((*self.images.values(), *_SETTINGS[self.task], *LANDMARKS)))

    @property
    def own(self) -> list[tuple[str, str]]:
        """The filled cells that are only the user's, such as a patient's code."""
        return [(heading, text) for heading, text in self.written if text and column_of(heading) not in self.used]

    def check(self) -> None:
        """A row with a moving image may have any other cells: `ct` or `phase` can be the user's own notes."""
        if self.split:
            raise InputError("the row has more cells than the header; put quotes around a cell that holds a comma")
        if self.task == "locate" and self.cells["sequence"]:
            raise InputError("the row has both a ct and a sequence; give each a row of its own")
        settings = (*_SETTINGS["register"], *(["second_plane"] if self.task == "track" else []))
        if unused := [column for column in settings if self.cells[column] and column not in self.used]:
            raise InputError(f"a row with a {self.images['moving']} takes no {unused[0]}; empty that cell")

    def choice(self, role: str, default_spacing: str) -> Choice:
        """Of the "fixed" or the "moving" image."""
        if not (path := self.path(self.images[role])):
            raise InputError(f"the {self.images[role]} cell is empty")
        spacing = self.cells[f"{role}_spacing"] or default_spacing
        return Choice(path, self.cells[f"{role}_frame"], spacing, self.cells[f"{role}_r_waves"])

    def landmarks(self) -> Landmarks | None:
        return read_pair(*map(self.path, LANDMARKS))

    def start(self) -> np.ndarray | None:
        """The pose in the `initial` cell."""
        return read_start(self.path("initial"), self.landmarks())

    @property
    def paths(self) -> list[Path]:
        return [path for column in self.used if column in _FILES and (path := self.path(column))]

    def path(self, column: str) -> Path | None:
        """None for an empty cell. A list that was made on Windows has backslashes."""
        if not self.cells[column]:
            return None
        path = self.folder / self.cells[column]
        return path if os.path.lexists(path) else self.folder / self.cells[column].replace("\\", "/")

    @property
    def stem(self) -> str:
        """A safe name for the row's files. It depends on this row alone, so rows can be added or reordered."""
        named = Path(self.cells[self.images["fixed" if self.task == "locate" else "moving"]])
        stem = re.sub(r"(\.seq)?\.\w+(\.gz)?$", "", named.name, flags=re.IGNORECASE)
        label = re.sub(r"\W+", "-", f"{named.parent.name} {stem}")[-50:].strip("-")
        columns = self.used
        if self.task == "register" and not any(map(self.cells.get, LANDMARKS)):  # names that are in users' folders
            columns = [*_CHOICES, *(_OPTIONS if any(map(self.cells.get, _OPTIONS)) else ())]
        cells = [self.cells[column] for column in columns]
        return f"{label or 'pair'}-{hashlib.sha256(repr(cells).encode()).hexdigest()[:8]}"


def column_of(heading: str) -> str:
    """The known column that a heading stands for, or ""."""
    return _SPELLINGS.get(re.sub(r"[\W_]+", "", heading.lower()), "")


def read_pairs(path: Path) -> list[Row]:
    """The rows below the first one that names the two images of a task."""
    text = read_text(path)
    try:
        tables = [split_rows(text, delimiter) for delimiter in DELIMITERS]
    except csv.Error:
        tables = []
    for rows in tables:
        for n, (_, headings) in enumerate(rows):
            named = set(map(column_of, headings))
            if any(second in named and named & {first, "fixed"} for first, second in TASKS.values()):
                return _pairs(path, headings, rows[n + 1 :])
    raise InputError(
        f"{path}: no row names the two columns, fixed and moving (or us and ct, or reference and sequence)"
    )


def _pairs(path: Path, headings: list[str], rows: Rows) -> list[Row]:
    header = list(map(column_of, headings))
    if twice := [column for column in _COLUMNS if header.count(column) > 1]:
        raise InputError(f"{path}: two columns are called {twice[0]}")
    if not rows:
        raise InputError(f"{path}: it lists no pairs")
    pairs, width = [], max(len(headings), *(len(cells) for _, cells in rows))
    for line, cells in rows:
        named = dict(zip(header, cells, strict=False))
        split = len(cells) > len(header) and cells[len(header)].isdecimal() and cells[len(header) - 1][-1:].isdecimal()
        written = tuple(zip(_padded(headings, width), _padded(cells, width), strict=True))
        pairs.append(Row(line, {column: named.get(column, "") for column in _COLUMNS}, written, path.parent, split))
        _check_names(path, pairs[-1])
    return pairs


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def _check_names(path: Path, row: Row) -> None:
    try:
        for file in row.paths:
            os.fsencode(file)
    except UnicodeEncodeError:
        raise InputError(
            f"{path}, line {row.line}: Python takes file names to be {sys.getfilesystemencoding()} here, and so cannot "
            f"open {file}; set PYTHONUTF8=1, or use a UTF-8 locale"
        ) from None
