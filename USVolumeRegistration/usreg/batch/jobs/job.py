"""The steps of a row. All but `run` are also taken when its results are kept from an earlier run."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from PIL.Image import Image

from usreg.batch.outcome import Outcome
from usreg.batch.pairs import Row
from usreg.result import Registration


class Job(ABC):
    """Making one reads the row's files. `spacing` and `options` are those of the whole batch."""

    ENDINGS: ClassVar[tuple[str, ...]] = (".tfm",)
    """Of the files that it may write."""

    def __init__(self, row: Row, spacing: str, options: dict[str, Any]) -> None:
        self.row, self.options = row, options

    @abstractmethod
    def inputs(self) -> list[object]:
        """All of the row that the results depend on, for `Records.fingerprint`."""

    @abstractmethod
    def run(self) -> list[Registration]:
        """One result, or one for each frame that is tracked."""

    @abstractmethod
    def pictures(self, results: list[Registration]) -> Iterator[Image]:
        """For the report."""

    def write(self, results: list[Registration], folder: Path) -> tuple[str, ...]:
        """Returns the names of the files. A transform that is not trusted is withheld."""
        if not results[0].trusted:
            return ()
        results[0].save(folder / (name := self.row.stem + self.ENDINGS[0]))
        return (name,)

    def sum_up(self, results: list[Registration]) -> Outcome:
        return Outcome(self.row, results[0])
