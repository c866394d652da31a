"""Capture, error and verdict, on pairs with a known answer and on pairs with none. Real sources need USREG_DATA."""

import argparse
import os
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import usreg
from benchmarks.impossible import KINDS, make_impossible
from benchmarks.lifelike import CONDITIONS, make_lifelike
from benchmarks.pairs import SOURCES, TIERS, limit_mm, make_pair
from benchmarks.speed.clock import SETTLE_S
from usreg.simulation import Pair

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "nlm": {"filter": "nlm"},
    "no-filter": {"filter": "none"},
    "no-cnn": {"method": "local"},
}
PEERS = ("simpleitk", "elastix", "greedy")


class Trial(NamedTuple):
    source: str
    tier: str
    method: str
    error_mm: float
    right: bool
    trusted: bool
    expected_mm: float
    seconds: float


def draw(source: str, tier: str, seed: int, size: int) -> Pair:
    """A pair with no right answer is given the identity, which `attempt` does not use."""
    if tier in KINDS:
        return Pair(*make_impossible(tier, source, seed, size), np.eye(4))
    return (make_pair if tier in TIERS else make_lifelike)(source, tier, seed, size)


def attempt(source: str, tier: str, method: str, pair: Pair) -> Trial:
    """A peer gives no verdict, so each of its answers counts as trusted."""
    if method in VARIANTS:
        result = usreg.register(pair.fixed, pair.moving, **VARIANTS[method])
        matrix, seconds, verdict = result.moving_to_fixed, result.seconds, (result.trusted, result.expected_error_mm)
    else:
        from benchmarks.peers import run_peer

        (matrix, seconds), verdict = run_peer(method, pair.fixed, pair.moving), (True, np.nan)
    error = np.inf if tier in KINDS else pair.error_mm(matrix)
    return Trial(source, tier, method, error, error < limit_mm(pair.fixed), *verdict, seconds)


def _of_trusted(trials: list[Trial], figure: Callable[[np.ndarray, np.ndarray], str]) -> str:
    errors = np.array([(t.error_mm, t.expected_mm) for t in trials if t.trusted and t.method in VARIANTS])
    return figure(*errors.T) if len(errors) else ""


TOTALS: dict[str, Callable[[list[Trial]], str]] = {
    "Right and trusted": lambda trials: f"{sum(t.right and t.trusted for t in trials)}/{len(trials)}",
    "Right but rejected": lambda trials: str(sum(t.right and not t.trusted for t in trials)),
    "Wrong but trusted": lambda trials: str(sum(t.trusted and not t.right for t in trials)),
    "Median error if right": lambda trials: f"{np.median([t.error_mm for t in trials if t.right] or np.nan):.2f} mm",
    "Expected error covers": lambda trials: _of_trusted(trials, lambda true, said: f"{np.mean(true <= said):.0%}"),
    "Expected ÷ true": lambda trials: _of_trusted(trials, lambda true, said: f"{np.median(said / true):.1f}"),
    "Median time": lambda trials: f"{1000 * np.median([t.seconds for t in trials]):.0f} ms",
}


def print_table(trials: list[Trial], field: str) -> None:
    """A column for each value of `field`. A tier's row counts the results that are right and trusted."""
    columns = list(dict.fromkeys(getattr(trial, field) for trial in trials))

    def row(name: str, some: Iterable[Trial], cell: Callable[[list[Trial]], str]) -> None:
        some = list(some)
        print(f"| {name} | {' | '.join(cell([t for t in some if getattr(t, field) == c]) for c in columns)} |")

    print(f"\n| | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for tier in dict.fromkeys(trial.tier for trial in trials if trial.tier not in KINDS):
        row(tier, (trial for trial in trials if trial.tier == tier), TOTALS["Right and trusted"])
    for name, cell in TOTALS.items():
        row(name, trials, cell)


def main() -> None:
    parser, tiers = argparse.ArgumentParser(description=__doc__), [*TIERS, *CONDITIONS, *KINDS]
    sources = SOURCES if os.getenv("USREG_DATA") else SOURCES[:1]
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=sources)
    parser.add_argument("--methods", nargs="+", choices=[*VARIANTS, *PEERS], default=["default"])
    parser.add_argument("--tiers", nargs="+", choices=tiers, default=tiers)
    parser.add_argument("--per-tier", type=int, default=25, help="pairs of each tier from each source")
    parser.add_argument("--size", type=int, default=72, help="voxels on the longest side")
    parser.add_argument("--seed", type=int, default=3000, help="the first seed; calibration uses negative ones")
    args = parser.parse_args()

    trials = []
    draws = [(s, tier, args.seed + n) for s in args.sources for tier in args.tiers for n in range(args.per_tier)]
    for source, tier, seed in tqdm(draws, disable=None):
        pair = draw(source, tier, seed, args.size)
        for method in args.methods:
            time.sleep(SETTLE_S if set(args.methods) & set(PEERS) else 0)  # the last method's threads still spin
            trials.append(trial := attempt(source, tier, method, pair))
            if method in VARIANTS and trial.trusted and not trial.right:
                tqdm.write(f"wrong but trusted: {method}, {source}, {tier}, seed {seed}, {trial.error_mm:.1f} mm")
    print_table(trials, "method" if len(args.methods) > 1 else "source")


if __name__ == "__main__":
    main()
