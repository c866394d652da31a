"""The list of pairs, as people and spreadsheets save it."""

import csv
import hashlib
import io
import re
from dataclasses import dataclass
from pathlib import Path

from usreg.errors import InputError
from usreg.files.choices import Choice

_ROLES = ("fixed", "moving")
_COLUMNS = tuple(role + option for role in _ROLES for option in ("", "_frame", "_spacing", "_r_waves"))


@dataclass(frozen=True)
class Row:
    """One row of the list."""

    line: int
    cells: dict[str, str]
    """The text in each known column, "" if empty or absent."""
    folder: Path

    def choice(self, role: str, default_spacing: str) -> Choice:
        if not self.cells[role]:
            raise InputError(f"the {role} cell is empty")
        spacing = self.cells[f"{role}_spacing"] or default_spacing
        frames, r_waves = self.cells[f"{role}_frame"], self.cells[f"{role}_r_waves"]
        return Choice(self.folder / self.cells[role], frames, spacing, r_waves)

    @property
    def paths(self) -> list[Path]:
        return [self.folder / self.cells[role] for role in _ROLES if self.cells[role]]

    @property
    def transform_name(self) -> str:
        """A safe name for the pair's transform. It depends on this row alone, so rows can be added or reordered."""
        moving = Path(self.cells["moving"])
        stem = re.sub(r"(\.seq)?\.\w+(\.gz)?$", "", moving.name, flags=re.IGNORECASE)
        label = re.sub(r"\W+", "-", f"{moving.parent.name} {stem}")[-50:].strip("-")
        return f"{label or 'pair'}-{hashlib.sha256(repr(list(self.cells.values())).encode()).hexdigest()[:8]}.tfm"


def read_pairs(path: Path) -> list[Row]:
    """The rows below the first one that names both a fixed and a moving column."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = [_rows(text, delimiter) for delimiter in ",;\t"]
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (UnicodeDecodeError, csv.Error):
        raise InputError(
            f"{path}: it is not UTF-8 text, but a workbook, UTF-16 or a Windows code page; save the list as 'CSV UTF-8'"
        ) from None
    for rows in tables:
        for n, (_, cells) in enumerate(rows):
            header = [re.sub(r"[\s-]+", "_", cell.lower()).replace("_frames", "_frame") for cell in cells]
            if set(_ROLES) <= set(header):
                return _pairs(path, header, rows[n + 1 :])
    raise InputError(f"{path}: no row names the two columns, fixed and moving")


def _rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The line number and cells of each row that is not empty."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    return [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]


def _pairs(path: Path, header: list[str], rows: list[tuple[int, list[str]]]) -> list[Row]:
    if twice := [column for column in _COLUMNS if header.count(column) > 1]:
        raise InputError(f"{path}: two columns are called {twice[0]}")
    if not rows:
        raise InputError(f"{path}: it lists no pairs")
    named = ((line, dict(zip(header, cells, strict=False))) for line, cells in rows)
    return [Row(line, {column: cells.get(column, "") for column in _COLUMNS}, path.parent) for line, cells in named]
