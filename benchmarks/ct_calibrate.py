"""Fit the bars of trust/ct.py, on chests that `benchmarks.ct` never draws: python -m benchmarks.ct_calibrate

Each bar starts just wide of the right results. Then, while a wrong result comes near to passing them all, the bar
that stops it at the cost of the fewest right results is tightened.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import usreg
from benchmarks import ct_cases
from benchmarks.ct_chests import OtherScanner
from benchmarks.pairs import generator
from training.slices.marks import public_marks
from usreg.simulation import Heart, Scanner
from usreg.simulation.artefacts import Artefacts
from usreg.simulation.chest import Chest
from usreg.trust import ct
from usreg.trust.ct import LIMIT_MM, Bars
from usreg.trust.evidence import Evidence
from usreg.trust.gate import judge

COUNTS = {
    "3D": {
        "same phase": 80, "systole": 50, "diastole": 14, "spacing": 40, "stranger": 20, "gated": 7, "gated part": 7,
        "beat": 20, "beat, any CT": 7, "part": 20, "moved": 10,
    },
    "2D": {
        "same phase": 80, "turned": 30, "spacing": 50, "stranger": 40, "gated": 14, "gated part": 7, "beat": 30,
        "beat, any CT": 14, "part": 40, "moved": 16, "turned loop": 10, "stranger loop": 10,
    },
    "slice": {"same phase": 200, "spacing": 200, "stranger": 200, "beat": 50, "part": 60, "stranger loop": 30},
}  # fmt: skip
BARS = {"3D": ct.VOLUME_BARS, "2D": ct.IMAGE_BARS, "slice": ct.SLICE_BARS}
CONTRASTS = ((1, 1), (0.7, 0), (0.7, 0.3), (0, 0), (1, 0.5), (0.5, 0.5), (1, 0))
REAL = ("lidc-idri-0001", "lidc-idri-0002", "lidc-idri-0001")
SOUND = ("same phase", "turned", "gated", "beat", "beat, any CT", "turned loop")
"""The kinds of case that should be trusted."""
LIFELIKE = 0.6
"""The share of the loops that have haze, reverberation and the other artefacts."""
KEPT = 0.98
"""The share of the right results that a bar starts from."""
NEARLY_WRONG_MM = 4.5
"""Under misleading conditions, an error this large counts as wrong."""
MARGIN = 1.05
"""No wrong result may pass even bars that are wider by this factor."""
COVERAGE = 0.95
"""Aimed above the promised 90%, since other anatomy will differ from this."""


class Sample(NamedTuple):
    kind: str
    stated: bool
    error_mm: float
    signs: dict[str, float]

    def finding(self, kind: Any, **given: Any) -> Any:
        """None if it was not measured."""
        values = {part.name: self.signs.get(part.name) for part in fields(kind)} | given
        return None if None in values.values() else kind(**values)

    def evidence(self, bars: Bars) -> Evidence:
        further = filter(None, map(self.finding, (ct.Deformation, ct.Beat, ct.Stillness, ct.Region, ct.Contrast)))
        return Evidence(self.finding(ct.CTFit, bars=bars), LIMIT_MM, (*further, ct.Phase(self.stated)))

    def passes(self, bars: Bars) -> bool:
        return judge(self.evidence(bars)).trusted


class Bar(NamedTuple):
    is_floor: bool
    kind: type
    measure: str
    slack: float
    """It starts this factor wide of the right results: more, where real hearts will differ more from simulated."""
    applies: Callable[[Sample], bool] = lambda _: True

    def of(self, sample: Sample) -> float | None:
        found = sample.finding(self.kind, **({"bars": ct.VOLUME_BARS} if self.kind is ct.CTFit else {}))
        return getattr(found, self.measure) if found and self.applies(sample) else None

    def wider(self, value: float, factor: float) -> float:
        return value / factor if self.is_floor else value * factor


def _alone(sample: Sample) -> bool:
    return not sample.stated


def _in_beat(sample: Sample) -> bool:
    return "comeback" in sample.signs


FITTED = {
    "score": Bar(True, ct.CTFit, "score", slack=1.1),
    "lead": Bar(True, ct.CTFit, "lead", slack=1.1),
    "firmness": Bar(True, ct.CTFit, "firmness", slack=1.1),
    "deformation_gain": Bar(False, ct.Deformation, "deformation_gain", slack=2.0),
    "lone_bending": Bar(False, ct.Deformation, "bending_gain", slack=1.0, applies=_alone),
    "lone_firmness": Bar(True, ct.CTFit, "firmness", slack=1.0, applies=_alone),
    "beat_bending": Bar(False, ct.Deformation, "bending_gain", slack=1.3, applies=_in_beat),
    "beat_change": Bar(True, ct.Beat, "phase_change", slack=1.0),
    "beat_comeback": Bar(True, ct.Beat, "comeback", slack=1.0),
    "wander_mm": Bar(False, ct.Stillness, "wander_mm", slack=1.2),
    "drift_mm": Bar(False, ct.Stillness, "drift_mm", slack=1.2),
    "worst_frame": Bar(True, ct.Stillness, "worst_frame", slack=1.2),
}


@cache
def chest(number: int) -> Chest:
    """The procedural chests come first."""
    if number < len(CONTRASTS):
        left, right = CONTRASTS[number]
        return Chest.procedural(Heart(4000 + number), left, right, spacing_mm=(1.6, 2.0)[number % 2])
    name = REAL[number - len(CONTRASTS)]
    marks = public_marks(name)
    assert marks is not None
    return Chest.of(usreg.read_volume(Path(os.environ["USREG_DATA"], "ct", f"{name}.nii.gz")), *marks)


def sample(form: str, kind: str, number: int) -> Sample:
    rng, patients = generator("calibrate", form, kind, number), len(CONTRASTS)
    patients += 0 if kind in ct_cases.OTHER_CT else len(REAL)
    scanner = (Scanner if rng.uniform() < 0.5 else OtherScanner).random(rng)
    scanner = replace(scanner, rays=(40, 42, 96))
    if kind in ct_cases.LOOPS and rng.uniform() < LIFELIKE:
        scanner = replace(scanner, artefacts=Artefacts.random(rng))
    case = ct_cases.draw(kind, form, chest(number % patients), chest((number + 3) % patients), scanner, rng)
    stated = kind in ct_cases.STATED or (kind == "same phase" and form != "3D")
    result = case.run(stated)
    return Sample(kind, stated, case.error_mm(result), result.signs)


def samples(form: str) -> Iterator[Sample]:
    for kind, count in tqdm(COUNTS[form].items(), form, disable=None):
        yield from (sample(form, kind, number) for number in range(count))


def fit(measured: list[Sample], bars: Bars) -> Bars:
    right = [one for one in measured if one.kind in SOUND and one.error_mm <= LIMIT_MM and one.passes(_open(bars))]
    wrong = [one for one in measured if one.error_mm > (LIMIT_MM if one.kind in SOUND else NEARLY_WRONG_MM)]
    names = [name for name in FITTED if getattr(bars, name) is not None]
    for name in names:
        bar = FITTED[name]
        values = [value for one in right if (value := bar.of(one)) is not None]
        bars = _with(bars, name, bar.wider(np.quantile(values, 1 - KEPT if bar.is_floor else KEPT), bar.slack))

    def nearly_passes(one: Sample, bars: Bars) -> bool:
        for name in names:
            bars = _with(bars, name, FITTED[name].wider(getattr(bars, name), MARGIN))
        return one.passes(bars)

    def stopping(one: Sample) -> Iterator[Bars]:
        for name in names:
            if (value := FITTED[name].of(one)) is not None and value > 0:
                tighter = _with(bars, name, FITTED[name].wider(value, 1 / (1.02 * MARGIN)))
                if not nearly_passes(one, tighter):
                    yield tighter

    def kept(bars: Bars) -> int:
        return sum(one.passes(bars) for one in right)

    for _ in wrong:  # each round stops at least one
        if passing := [one for one in wrong if nearly_passes(one, bars)]:
            # The dearest comes first, since it may stop the others too.
            bars = min((max(stopping(one), key=kept) for one in passing), key=kept)
        else:
            break

    trusted = [one for one in measured if one.error_mm <= LIMIT_MM and one.passes(bars)]
    needed = [one.error_mm * one.finding(ct.CTFit, bars=bars).firmness ** 0.5 for one in trusted if one.kind in SOUND]
    return _with(bars, "error_mm", np.quantile(needed, COVERAGE))


def _open(bars: Bars) -> Bars:
    """Bars that ask only for what no calibration may waive."""
    return bars._replace(
        **{name: 0.0 if bar.is_floor else np.inf for name, bar in FITTED.items() if getattr(bars, name) is not None}
    )


def _with(bars: Bars, name: str, value: float) -> Bars:
    return bars._replace(**{name: float(f"{value:.3g}")})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ct_calibrate", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(BARS), default=list(BARS))
    forms = parser.parse_args().only
    if not os.environ.get("USREG_DATA"):
        parser.error("USREG_DATA must name the folder of the real CTs")
    for form in forms:
        print(form, fit(list(samples(form)), BARS[form]), flush=True)


if __name__ == "__main__":
    main()
