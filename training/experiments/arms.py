"""What each experiment compares, and what the thesis found (its tables 4.1 to 4.5, averaged over its three sets)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ..trainer import Settings


@dataclass(frozen=True)
class Arm:
    phase: str = "end-diastole"
    filter: str = "bilateral"
    precision: str = "full"

    def __str__(self) -> str:
        return f"{self.phase}-{self.filter}-{self.precision}"

    def applied_to(self, settings: Settings) -> Settings:
        options = settings.options | {"phase": self.phase, "filter": self.filter}
        return replace(settings, mixed_precision=self.precision == "mixed", options=options)


class Experiment(NamedTuple):
    arms: dict[str, Arm]
    thesis_found: str


EXPERIMENTS = {
    "cross-validation": Experiment(
        {"all folds": Arm()},
        "NCC rose from 0.862 to 0.914 with patches split at random; split by patient, it did not rise.",
    ),
    "phase": Experiment(
        {"end-diastole": Arm(), "end-systole": Arm(phase="end-systole")},
        "NCC rose by 0.053 at end-diastole and by 0.050 at end-systole, which it called inconclusive.",
    ),
    "filter": Experiment(
        {"bilateral": Arm(), "NLM": Arm(filter="nlm")},
        "NCC rose by 0.053 with either filter, and NLM took ten times as long.",
    ),
    "precision": Experiment(
        {"full": Arm(), "mixed": Arm(precision="mixed")},
        "NCC rose by 0.053 in full and 0.054 in mixed precision, which trained in 45% less memory and 2.6% less time.",
    ),
}
