"""A file with the frame and spacing that a user typed for it, on the command line or in a list."""

import re
from dataclasses import dataclass
from pathlib import Path

from usreg.errors import InputError
from usreg.files.read import read_volume
from usreg.volume import Volume


@dataclass(frozen=True)
class Choice:
    """`frame` and `spacing` are text, and empty where not given."""

    path: Path
    frame: str = ""
    spacing: str = ""

    def read(self) -> Volume:
        frame = self.frame.removesuffix(".0")  # pandas writes a column with empty cells as floats
        if self.frame and not frame.isdecimal():
            raise InputError(f"{self.path}: the frame must be a whole number from 0, got {self.frame}")
        try:
            spacing = (
                [float(number) for number in re.split(r"[x×,\s]+", self.spacing.strip())] if self.spacing else None
            )
        except ValueError:
            raise InputError(f"{self.path}: the spacing must be like 0.7 or 0.7x0.7x0.5, got {self.spacing}") from None
        return read_volume(self.path, spacing, int(frame) if frame else None)
