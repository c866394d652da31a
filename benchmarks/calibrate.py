"""Fit the coefficients of trust/volumes.py, on pairs that `benchmarks.accuracy` never draws.

The expected error uses the odds, and the verdict chooses the attempts. So after a large change, run it twice.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from benchmarks.accuracy import draw
from benchmarks.impossible import KINDS
from benchmarks.lifelike import CONDITIONS
from benchmarks.pairs import TIERS, generator, limit_mm
from usreg.align.estimation import Estimate, Estimator
from usreg.align.pipeline import QUICK
from usreg.align.weights import load_descriptor
from usreg.compute.backend import CPU
from usreg.scan.inputs import as_ultrasound
from usreg.scan.working_grid import Scan
from usreg.simulation import Pair
from usreg.trust import rules, volumes
from usreg.trust.volumes import VolumeFit

SEEDS = range(-12, 0)
MORE_SEEDS, MORE_TIERS = range(-42, -12), ("faint", "nudged", "rest", "apart")
"""The tiers in which the verdict is hardest get more pairs."""
SOURCES = (("simulated", 0), ("simulated", -5000), ("echo", 0), ("brain-seen", 0))
"""With what is added to their seeds. The source `brain` is kept unseen."""
COVERAGE = 0.925
"""Aimed above the promised 90%, since other anatomy will differ from this."""
CLUTTERED = ("haze", "frozen", "faint", "nudged")


class Sample(NamedTuple):
    tier: str
    fit: VolumeFit
    error_voxels: float
    error_limits: float

    @property
    def fell_for_clutter(self) -> bool:
        return self.tier in CLUTTERED and self.fit.overlap > volumes.NESTED and self.error_limits > 0.9


def pairs() -> Iterator[tuple[str, Pair]]:
    for seed in (*SEEDS, *MORE_SEEDS):
        tiers = (*TIERS, *CONDITIONS, *KINDS) if seed in SEEDS else MORE_TIERS
        for source, offset in SOURCES:
            size = int(generator("calibrate", source, seed + offset).choice((56, 72, 96)))
            yield from ((tier, draw(source, tier, seed + offset, size)) for tier in tiers)


@torch.inference_mode()
def measure(drawn: Iterable[tuple[str, Pair]]) -> list[Sample]:
    """The quick attempt on every pair, and the closer one wherever `register` would make it."""
    estimator, samples = Estimator(load_descriptor(None, CPU), "bilateral", CPU), []
    for tier, pair in tqdm(drawn, disable=None):
        fixed, moving = (Scan.of(as_ultrasound(volume, tier)) for volume in (pair.fixed, pair.moving))
        attempts: list[Estimate] = [estimator.attempt([fixed, moving], [np.eye(4)], QUICK)]
        if not attempts[0].is_clear:
            attempts.append(estimator.look_again(attempts[0], fixed, moving, np.eye(4)))
        for estimate in attempts:
            error = np.inf if tier in KINDS else pair.error_mm(estimate.moving_to_fixed)
            samples.append(Sample(tier, estimate.fit, error / estimate.fit.spacing_mm, error / limit_mm(pair.fixed)))
    return samples


def fit_odds(samples: list[Sample]) -> dict[str, float]:
    """Near misses are left to the expected error, symmetric objects to firmness, and clutter to its own odds."""
    samples = [s for s in samples if not (1 < s.error_limits < 3 or s.tier == "symmetric object" or s.fell_for_clutter)]
    return _logistic(samples, [sample.error_limits <= 1 for sample in samples], volumes.ODDS)


def fit_anatomy(samples: list[Sample]) -> dict[str, float]:
    nested = [sample for sample in samples if sample.fit.overlap > volumes.NESTED]
    samples = [sample for sample in nested if sample.error_limits < 0.6 or sample.fell_for_clutter]
    return _logistic(samples, [not sample.fell_for_clutter for sample in samples], volumes.ANATOMY)


def fit_error(samples: list[Sample], odds: dict[str, float], anatomy: dict[str, float]) -> list[dict[str, float]]:
    """Quantile regression of the logarithm of the error, on the poses that the two odds let through."""
    samples = [s for s in samples if s.error_limits < 3 and s.fit.weigh(odds) > rules.LEAST_ODDS]
    samples = [s for s in samples if not s.fit.is_clutter_by(anatomy)]
    inputs, further = _design(samples, volumes.ERROR), _design(samples, volumes.FURTHER_ERRORS)
    errors, count = np.array([sample.error_voxels for sample in samples]), len(volumes.ERROR)
    cost = np.array([0.3 + min(sample.error_limits, 1) for sample in samples])  # errors near the limit matter most

    def loss(weights: np.ndarray) -> float:
        miss = np.log(errors) - np.log(np.exp(2 * inputs @ weights[:count]) + further**2 @ weights[count:] ** 2) / 2
        return float(cost @ (COVERAGE * miss + np.logaddexp(0, -30 * miss) / 30))  # its corner is rounded

    fitted = minimize(loss, [*volumes.ERROR.values(), *volumes.FURTHER_ERRORS.values()]).x
    return [_named(volumes.ERROR, fitted[:count]), _named(volumes.FURTHER_ERRORS, abs(fitted[count:]))]


def _logistic(samples: list[Sample], good: list[bool], names: Iterable[str]) -> dict[str, float]:
    """A bad sample that passes costs twice as much as a good one that fails. The first name is the constant."""
    inputs = _design(samples, names)[:, 1:]
    spread = inputs.std(0)
    model = LogisticRegression(C=1.4, class_weight={False: 2, True: 1}, max_iter=2000).fit(inputs / spread, good)
    return _named(names, np.r_[model.intercept_, model.coef_[0] / spread])


def _design(samples: list[Sample], names: Iterable[str]) -> np.ndarray:
    return np.array([[sample.fit.terms[name] for name in names] for sample in samples])


def _named(names: Iterable[str], values: np.ndarray) -> dict[str, float]:
    return dict(zip(names, values.round(2).tolist(), strict=True))


def main() -> None:
    samples = measure(pairs())
    odds, anatomy = fit_odds(samples), fit_anatomy(samples)
    error, further = fit_error(samples, odds, anatomy)
    print(f"{len(samples)} attempts\nODDS = {odds}\nANATOMY = {anatomy}\nERROR = {error}\nFURTHER_ERRORS = {further}")


if __name__ == "__main__":
    main()
