"""What became of one pair."""

from dataclasses import dataclass

from usreg.batch.pairs import Row
from usreg.result import Registration


@dataclass(frozen=True)
class Outcome:
    """A result, or the error that prevented one."""

    pair: Row
    result: Registration | None = None
    error: str = ""
    resumed: bool = False

    @property
    def status(self) -> str:
        return "failed" if self.result is None else "trusted" if self.result.trusted else "not trusted"

    @property
    def reason(self) -> str:
        return self.error if self.result is None else self.result.reason
