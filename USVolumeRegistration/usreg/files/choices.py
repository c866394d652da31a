"""A file with the frames and spacing that a user typed for it, on the command line or in a list."""

import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

from usreg.errors import InputError
from usreg.files.formats import IMAGE_READERS, extension
from usreg.files.read import check_frame, read_sequence
from usreg.files.sequence import Sequence

_FRAMES = re.compile(r"(\d{1,9})(?:\.0|-(\d{1,9}))?")  # pandas writes a column with empty cells as floats


@dataclass(frozen=True)
class Choice:
    """What was typed is text, and empty where not given."""

    path: Path
    frame: str = ""
    spacing: str = ""
    r_waves: str = ""
    reading: Future[Sequence] | None = field(default=None, compare=False, repr=False)
    """Set by `read_ahead`."""

    def typed(self, role: str) -> dict[str, str]:
        """The choices, for a result's record."""
        return {f"{role}_frame": self.frame, f"{role}_spacing": self.spacing, f"{role}_r_waves": self.r_waves}

    def read_sequence(self) -> Sequence:
        """The whole file."""
        return self.reading.result() if self.reading else read_sequence(self.path, self._spacing()).calibrated()

    def numbers(self, sequence: Sequence) -> list[int]:
        """The frames that are named, in order, or else all."""
        ranges = self._ranges() or [range(len(sequence.frames))]
        for numbers in ranges:
            check_frame(self.path, numbers[-1], len(sequence.frames))
        return [number for numbers in ranges for number in numbers]

    def _ranges(self) -> list[range]:
        ranges = []
        for item in re.findall(r"[^,\s]+", self.frame):
            if not (found := _FRAMES.fullmatch(item)) or int(found[2] or found[1]) < int(found[1]):
                raise InputError(f"{self.path}: frames are whole numbers from 0, like 4, 0,5 or 2-11, got {self.frame}")
            ranges.append(range(int(found[1]), int(found[2] or found[1]) + 1))
        return ranges

    def _spacing(self) -> list[float] | None:
        try:
            return _decimals(re.sub("[xX×*]", " ", self.spacing)) if self.spacing else None
        except ValueError:
            raise InputError(f"{self.path}: the spacing must be like 0.7 or 0.7x0.7x0.5, got {self.spacing}") from None

    def r_wave_times(self) -> list[float]:
        """In seconds. With no decimal point and no space, commas may either part the numbers or be decimal commas."""
        if self.frame:
            raise InputError(f"{self.path}: give frame numbers or R-wave times, not both")
        wrong = InputError(f"{self.path}: R-wave times are seconds with a point, like 0.1,0.95, got {self.r_waves}")
        if re.fullmatch(r"\d+(,\d+)+", self.r_waves.strip()):
            raise wrong
        try:
            return _decimals(self.r_waves)
        except ValueError:
            raise wrong from None


@contextmanager
def read_ahead(*choices: Choice) -> Iterator[list[Choice]]:
    """The same choices, whose files another thread reads while the caller imports torch, which takes as long.

    A file that is named twice is read once. The block must read no other: ITK keeps its errors in global state.
    """
    if not all(extension(choice.path, IMAGE_READERS) for choice in choices):
        import_module("usreg.files.dicom.read")  # two threads that import large packages can deadlock
    pool = ThreadPoolExecutor(1)
    try:
        files = [Choice(choice.path, spacing=choice.spacing) for choice in choices]
        readings = {file: pool.submit(file.read_sequence) for file in dict.fromkeys(files)}
        yield [replace(choice, reading=readings[file]) for choice, file in zip(choices, files, strict=True)]
    finally:
        pool.shutdown(cancel_futures=True)


def _decimals(text: str) -> list[float]:
    """Commas part the numbers, unless each word is a number with at most a decimal comma."""
    words = re.split(r"[;\s]+", text.strip())
    if all(re.fullmatch(r"-?\d+(,\d+)?", word) for word in words):
        return [float(word.replace(",", ".")) for word in words]
    return [float(word) for word in re.split(r"[,;\s]+", text.strip())]
