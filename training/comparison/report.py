"""What the trials say about the new weights."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from ..tables import markdown
from .trials import RECORDED, Trial

CHANCE = 0.05
"""A difference counts if chance alone would give it less often than this."""
HEADER = ("", "Pairs", "Trusted", "Right and trusted", "Wrong but trusted", "Median error, mm")


class Tally:
    """Each array is (2, pairs): with the shipped weights, and with the new."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.errors = np.array([(trial.shipped_mm, trial.new_mm) for trial in trials]).T
        self.trusted = np.array([(trial.shipped_trusted, trial.new_trusted) for trial in trials]).T
        right = self.errors < [trial.limit_mm for trial in trials]
        self.good, self.misleading = self.trusted & right, self.trusted & ~right

    def cells(self) -> list[str]:
        figures = [
            *([f"{share:.0%}" for share in flags.mean(1)] for flags in (self.trusted, self.good)),
            map(str, self.misleading.sum(1)),
            [f"{error:.2f}" for error in np.median(self.errors, 1)],
        ]
        return [str(self.errors.shape[1]), *(" -> ".join(both) for both in figures)]


def report(trials: Sequence[Trial]) -> str:
    known = [trial for trial in trials if trial.kind != RECORDED]
    groups = {"All": known}
    for field, label in (("kind", "Motion"), ("patient", "Patient")):
        for trial in sorted(known, key=lambda trial: getattr(trial, field)):
            groups.setdefault(f"{label}: {getattr(trial, field)}".replace("|", "\\|"), []).append(trial)
    table = markdown(HEADER, [[name, *Tally(group).cells()] for name, group in groups.items()])
    parts = ["Held-out recordings under synthetic motion, shipped weights -> new weights:", table.rstrip()]
    if recorded := [trial for trial in trials if trial.kind == RECORDED]:
        tally = Tally(recorded)
        shipped, new = tally.trusted.sum(1)
        parts.append(
            f"Of {len(recorded)} pairs of separate recordings, of unknown motion, {shipped} -> {new} are trusted. "
            f"In {tally.misleading.all(0).sum()}, both answers are trusted but disagree."
        )
    return "\n\n".join([*parts, conclusion(known)]) + "\n"


def conclusion(trials: Sequence[Trial]) -> str:
    """By sign tests on the pairs: of which weights alone were right and trusted, or else of which came nearer."""
    tally = Tally(trials)
    shipped, new = tally.misleading.sum(1)
    if new > shipped:
        return f"Keep the shipped weights: {new} wrong results are trusted with the new ones, against {shipped}."
    alone = tally.good & ~tally.good[::-1]
    nearer = tally.errors < tally.errors[::-1] - [0.1 * trial.limit_mm for trial in trials]
    for flags, what in ((alone, "alone are right and trusted"), (nearer, "come clearly nearer")):
        lost, won = flags.sum(1).tolist()
        if won + lost and (chance := stats.binomtest(won, won + lost).pvalue) < CHANCE:
            advice = "The new weights are better" if won > lost else "Keep the shipped weights"
            return f"{advice}: the new ones {what} in {won} pairs, and the shipped ones in {lost} (p = {chance:.1g})."
    lost, won = alone.sum(1)
    return (
        f"Keep the shipped weights: no difference beyond chance. The new ones alone are right and trusted in {won} "
        f"pairs, and the shipped ones in {lost}."
    )
