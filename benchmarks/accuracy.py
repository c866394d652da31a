"""Capture, error and verdict, on pairs with a known answer and on pairs with none. Real sources need USREG_DATA."""

import argparse
import os
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import usreg
from benchmarks.impossible import KINDS, make_impossible
from benchmarks.pairs import SOURCES, TIERS, limit_mm, make_pair
from usreg.simulation import Pair

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "nlm": {"filter": "nlm"},
    "no-filter": {"filter": "none"},
    "no-cnn": {"method": "local"},
}


class Outcome(NamedTuple):
    error_mm: float
    right: bool
    trusted: bool
    expected_mm: float


def attempt(method: str, pair: Pair) -> Outcome:
    """A peer gives no verdict, so each of its answers counts as trusted."""
    if method in VARIANTS:
        result = usreg.register(pair.fixed, pair.moving, **VARIANTS[method])
        matrix, trusted, expected = result.moving_to_fixed, result.trusted, result.expected_error_mm
    else:
        from benchmarks.peers import run_peer

        matrix, trusted, expected = run_peer(method, pair.fixed, pair.moving)[0], True, np.nan
    error = pair.error_mm(matrix)
    return Outcome(error, error < limit_mm(pair.fixed), trusted, expected)


def row(name: str, outcomes: dict[str, list[Outcome]]) -> str:
    cells = [f"{sum(o.right and o.trusted for o in tier)}/{len(tier)}" for tier in outcomes.values()]
    error, right, trusted, expected = map(np.array, zip(*(o for tier in outcomes.values() for o in tier), strict=True))
    easy = [o for tier in ("small", "large", "hard", "turned") for o in outcomes[tier]]
    cells += [
        str((trusted & ~right).sum()),
        f"{sum(o.right and not o.trusted for o in easy)}/{len(easy)}",
        f"{np.median([o.error_mm for o in outcomes['small'] + outcomes['large']]):.2f}",
    ]
    if np.isfinite(expected).all():
        cells += [f"{(error <= expected)[trusted].mean():.0%}", f"{np.median((expected / error)[trusted]):.1f}"]
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sources", nargs="+", choices=SOURCES, default=SOURCES if os.getenv("USREG_DATA") else SOURCES[:1]
    )
    parser.add_argument(
        "--methods", nargs="+", choices=[*VARIANTS, "simpleitk", "elastix", "greedy"], default=["default"]
    )
    parser.add_argument("--per-tier", type=int, default=44, help="pairs of each tier from each source")
    parser.add_argument("--impossible", type=int, default=16, help="pairs of each kind for each source")
    parser.add_argument("--seed", type=int, default=1000, help="the first seed; calibration uses negative ones")
    args = parser.parse_args()

    print(
        f"| right and trusted | {' | '.join(TIERS)} | wrong, trusted | right, doubted | median mm | covered | ratio |"
    )
    pooled: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for source in args.sources:
        own: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
        for tier, number in tqdm([(t, n) for t in TIERS for n in range(args.per_tier)], leave=False, disable=None):
            pair = make_pair(source, tier, args.seed + number)
            for method in args.methods:
                own[method][tier].append(attempt(method, pair))
                pooled[method][tier].append(own[method][tier][-1])
        for method, outcomes in own.items():
            print(row(f"{source}, {method}", outcomes), flush=True)
    for method, outcomes in pooled.items():
        print(row(f"all, {method}", outcomes))

    for kind in KINDS if args.impossible else ():
        draws = [(source, args.seed + number) for source in args.sources for number in range(args.impossible)]
        trusted = [draw for draw in draws if usreg.register(*make_impossible(kind, *draw)).trusted]
        print(f"{kind}: {len(trusted)} of {len(draws)} trusted", *trusted, flush=True)


if __name__ == "__main__":
    main()
