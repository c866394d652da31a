"""Fit the coefficients of trust/volumes.py, on pairs that `benchmarks.accuracy` never draws."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from benchmarks.degrade import degraded
from benchmarks.impossible import KINDS, make_impossible
from benchmarks.pairs import SOURCES, TIERS, generator, limit_mm, make_pair, rays_for
from usreg import Volume
from usreg.align.estimation import Estimator
from usreg.align.pipeline import QUICK, THOROUGH
from usreg.align.weights import load_descriptor
from usreg.compute.backend import CPU
from usreg.scan.inputs import as_ultrasound
from usreg.scan.working_grid import Scan
from usreg.simulation import Scanner, mean_error_mm
from usreg.simulation.procedure import Procedure
from usreg.trust import rules, volumes
from usreg.trust.volumes import VolumeFit

COVERAGE = 0.94
"""Aimed above the promised 90%, since other anatomy will differ from this."""


class Case(NamedTuple):
    group: str
    fixed: Volume
    moving: Volume
    truth: np.ndarray | None


class Sample(NamedTuple):
    group: str
    fit: VolumeFit
    error_voxels: float
    error_limits: float


def cases() -> Iterator[Case]:
    """Each simulated pair is also used degraded."""
    for source in SOURCES:
        for seed in range(-16 if source == "simulated" else -10, 0):
            rng = generator("calibrate", source, seed)
            size = int(rng.choice((56, 72, 96)))
            pairs = [(tier, make_pair(source, tier, seed, size)) for tier in TIERS]
            pairs.append(("apart", make_pair(source, "apart", seed - 1000, size)))
            drawn = [Case(f"{source} {tier}", pair.fixed, pair.moving, pair.moving_to_fixed) for tier, pair in pairs]
            drawn += [Case(kind, *make_impossible(kind, source, seed, size), None) for kind in KINDS]
            yield from drawn
            for case in drawn if source == "simulated" else ():
                fixed, moving = (degraded(volume, -seed / 16, rng) for volume in (case.fixed, case.moving))
                yield Case(f"{case.group}, degraded", fixed, moving, case.truth)
    yield from neighbouring_phases()


def neighbouring_phases() -> Iterator[Case]:
    """Frames a twelfth of a beat apart: slight deformation must not pass for a wrong pose."""
    for seed in range(900, 905):
        frames = Procedure(seed, 64, scanner=Scanner(rays=rays_for(64))).reference(12)
        for number in range(12):
            yield Case("simulated phases", frames[number - 1], frames[number], np.eye(4))


@torch.no_grad()
def measure(drawn: Iterable[Case]) -> list[Sample]:
    """The quick attempt on every pair, and the thorough one on every fourth and wherever a right answer was missed."""
    estimator, samples = Estimator(load_descriptor(None, CPU), "bilateral", CPU), []
    for number, (group, fixed, moving, truth) in enumerate(tqdm(drawn, disable=None)):
        scans = [Scan.of(as_ultrasound(volume, group)) for volume in (fixed, moving)]
        for effort in (QUICK, THOROUGH):
            estimate = estimator.attempt(scans, [np.eye(4)], effort)
            error = np.inf if truth is None else mean_error_mm(fixed, estimate.moving_to_fixed, truth)
            samples.append(Sample(group, estimate.fit, error / estimate.fit.spacing_mm, error / limit_mm(fixed)))
            if number % 4 and not 0.5 < error / limit_mm(fixed) < np.inf:
                break
    return samples


def fit_odds(samples: list[Sample]) -> dict[str, float]:
    """Ridge logistic regression. Near misses are left to the expected error, and symmetric objects to firmness."""
    samples = [s for s in samples if not 1 < s.error_limits < 3 and not s.group.startswith("symmetric")]
    right = np.array([sample.error_limits <= 1 for sample in samples])
    inputs = _design(samples, volumes.ODDS)[:, 1:]
    spread = inputs.std(0)
    model = LogisticRegression(C=1.4, class_weight={False: 2, True: 1}, max_iter=2000).fit(inputs / spread, right)
    fitted = np.r_[model.intercept_, model.coef_[0] / spread]
    return dict(zip(volumes.ODDS, fitted.round(2).tolist(), strict=True))


def fit_error(samples: list[Sample], odds: dict[str, float]) -> dict[str, float]:
    samples = [s for s in samples if s.error_limits < 3 and s.fit.weigh(odds) > rules.LEAST_ODDS]
    samples = [sample for sample in samples if sample.group != "simulated phases"]  # deformation is added apart
    inputs, errors = _design(samples, volumes.ERROR), np.log([sample.error_voxels for sample in samples])
    fitted = np.linalg.lstsq(inputs, errors, rcond=None)[0]
    fitted[0] += np.quantile(errors - inputs @ fitted, COVERAGE)
    return dict(zip(volumes.ERROR, fitted.round(2).tolist(), strict=True))


def _design(samples: list[Sample], names: Iterable[str]) -> np.ndarray:
    return np.array([[sample.fit.terms[name] for name in names] for sample in samples])


def main() -> None:
    samples = measure(cases())
    odds = fit_odds(samples)
    print(f"{len(samples)} attempts\nODDS = {odds}\nERROR = {fit_error(samples, odds)}")


if __name__ == "__main__":
    main()
