"""Fit the bars of trust/ct.py, on chests that `benchmarks.ct` never draws: python -m benchmarks.ct_calibrate

Each bar starts just wide of the right results. Then, while a wrong result comes near to passing them all, the bar
that stops it at the cost of the fewest right results is tightened.

The cases' measurements are kept in ct_calibration.csv. No bar steers the search, so they change only with the method.
"""

import argparse
import csv
import os
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import cache
from itertools import count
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
        "same phase": 40, "systole": 30, "diastole": 6, "spacing": 24, "stranger": 14, "gated": 3, "gated part": 3,
        "beat": 30, "beat, any CT": 6, "part": 20, "moved": 8, "stranger loop": 3,
    },
    "2D": {
        "same phase": 30, "turned": 20, "spacing": 30, "stranger": 24, "gated": 6, "gated part": 6, "beat": 20,
        "turned loop": 50, "beat, any CT": 9, "part": 40, "alike": 4, "moved": 14, "spacing loop": 10,
        "stranger loop": 12,
    },
    "slice": {"same phase": 120, "spacing": 120, "stranger": 120, "beat": 30, "part": 40, "stranger loop": 10},
}  # fmt: skip
BARS = {"3D": ct.VOLUME_BARS, "2D": ct.IMAGE_BARS, "slice": ct.SLICE_BARS}
CONTRASTS = ((1, 1), (0.7, 0), (0.7, 0.3), (0, 0), (1, 0.5), (0.5, 0.5), (1, 0))
REAL = ("lidc-idri-0001", "lidc-idri-0002", "lidc-idri-0001")
SOUND = ("same phase", "turned", "gated", "beat", "beat, any CT", "turned loop")
"""The kinds of case that should be trusted."""
LIFELIKE = 0.8
"""The share of the loops that have haze, reverberation and the other artefacts. Of single images, half as many do."""
UNGUIDED = 0.2
"""The share of the cases that are given no esophagus. With another patient's CT, twice as many are."""
GATED = 3
"""So many of the procedural hearts also have a gated CT."""
KEPT = 0.98
"""The share of the right results that a bar starts from."""
NEARLY_WRONG_MM = 4.5
"""Under misleading conditions, an error this large counts as wrong."""
MARGIN, FAR_MARGIN = 1.05, 1.3
"""No wrong result may pass even bars that are wider by the first factor, nor one twice as far off by the second."""
COVERAGE = 0.92
"""Aimed above the promised 90%, since other anatomy will differ from this."""
KEPT_IN = Path(__file__).with_name("ct_calibration.csv")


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

    def expected_mm(self, bars: Bars) -> float:
        return judge(self.evidence(bars)).expected_error_mm

    @property
    def margin(self) -> float:
        return FAR_MARGIN if self.error_mm > 2 * LIMIT_MM else MARGIN


class Bar(NamedTuple):
    is_floor: bool
    measure: Callable[[Sample], float | None]
    """None where the bar does not apply."""
    slack: float
    """It starts this factor wide of the right results: more, where real hearts will differ more from simulated."""

    def wider(self, value: float, factor: float) -> float:
        return value / factor if self.is_floor else value * factor


def _of(kind: type, name: str, alone: bool = False) -> Callable[[Sample], float | None]:
    """`alone` is for one image whose phase is not stated."""

    def measure(sample: Sample) -> float | None:
        found = sample.finding(kind, **({"bars": ct.VOLUME_BARS} if kind is ct.CTFit else {}))
        return getattr(found, name) if found and not (alone and (sample.stated or sample.finding(ct.Beat))) else None

    return measure


def _leftover(sample: Sample) -> float | None:
    beat = sample.finding(ct.Beat)
    return beat.leftover(sample.finding(ct.Deformation)) if beat else None


FITTED = {
    "score": Bar(True, _of(ct.CTFit, "score"), slack=1.3),
    "lead": Bar(True, _of(ct.CTFit, "lead"), slack=1.1),
    "firmness": Bar(True, _of(ct.CTFit, "firmness"), slack=1.1),
    "deformation_gain": Bar(False, _of(ct.Deformation, "deformation_gain"), slack=1.6),
    "lone_bending": Bar(False, _of(ct.Deformation, "bending_gain", alone=True), slack=1.0),
    "lone_firmness": Bar(True, _of(ct.CTFit, "firmness", alone=True), slack=1.0),
    "beat_leftover": Bar(False, _leftover, slack=1.4),
    "beat_change": Bar(True, _of(ct.Beat, "phase_change"), slack=1.5),
    "beat_comeback": Bar(True, _of(ct.Beat, "comeback"), slack=1.25),
    "wander_mm": Bar(False, _of(ct.Stillness, "wander_mm"), slack=1.3),
    "drift_mm": Bar(False, _of(ct.Stillness, "drift_mm"), slack=1.3),
    "worst_frame": Bar(True, _of(ct.Stillness, "worst_frame"), slack=1.3),
    "recurrence": Bar(True, _of(ct.Stillness, "recurrence"), slack=1.3),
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
    rng = generator("calibrate", form, kind, number)
    patients = GATED if kind in ct_cases.OTHER_CT else len(CONTRASTS) + len(REAL)
    scanner = (Scanner if rng.uniform() < 0.5 else OtherScanner).random(rng)
    scanner = replace(scanner, rays=(40, 42, 96))
    if rng.uniform() < LIFELIKE / (1 if kind in ct_cases.LOOPS else 2):
        scanner = replace(scanner, artefacts=Artefacts.random(rng))
    case = ct_cases.draw(kind, form, chest(number % patients), chest((number + 3) % patients), scanner, rng)
    stated = kind in ct_cases.STATED or case.stranger or (kind == "same phase" and form != "3D")
    result = case.run(stated, guided=rng.uniform() > UNGUIDED * (1 + case.stranger))
    return Sample(kind, stated, case.error_mm(result), result.signs)


def samples(form: str) -> Iterator[Sample]:
    for kind, cases in tqdm(COUNTS[form].items(), form, disable=None):
        yield from (sample(form, kind, number) for number in range(cases))


def fit(measured: list[Sample], bars: Bars) -> Bars:
    """`bars` says only which of them this kind of image has."""
    bars = _open(bars)
    right = [one for one in measured if one.kind in SOUND and one.error_mm <= LIMIT_MM and one.passes(bars)]
    wrong = [one for one in measured if one.error_mm > (LIMIT_MM if one.kind in SOUND else NEARLY_WRONG_MM)]
    while np.mean([one.error_mm <= one.expected_mm(bars) for one in right]) < COVERAGE:
        bars = _with(bars, "error_mm", bars.error_mm + 0.05)
    right = [one for one in right if one.passes(bars)]
    names = [name for name in FITTED if getattr(bars, name) is not None]
    for name in names:
        bar = FITTED[name]
        values = [value for one in right if (value := bar.measure(one)) is not None]
        bars = _with(bars, name, bar.wider(np.quantile(values, 1 - KEPT if bar.is_floor else KEPT), bar.slack))

    def nearly_passes(one: Sample, bars: Bars) -> bool:
        for name in names:
            bars = _with(bars, name, FITTED[name].wider(getattr(bars, name), one.margin))
        return one.passes(_with(bars, "error_mm", bars.error_mm / one.margin))

    def stopping(one: Sample) -> Iterator[Bars]:
        for name in names:
            if (value := FITTED[name].measure(one)) is not None and value > 0:
                tighter = _with(bars, name, FITTED[name].wider(value, 1 / (1.02 * one.margin)))
                if not nearly_passes(one, tighter):
                    yield tighter
        looser = (_with(bars, "error_mm", bars.error_mm * 1.02**steps) for steps in count(1))
        yield next(wider for wider in looser if not nearly_passes(one, wider))

    def kept(bars: Bars) -> int:
        return sum(one.passes(bars) for one in right)

    while passing := [one for one in wrong if nearly_passes(one, bars)]:
        # The dearest comes first, since it may stop the others too.
        bars = min((max(stopping(one), key=kept) for one in passing), key=kept)
    return bars


def _open(bars: Bars) -> Bars:
    """Bars that ask only for what no calibration may waive."""
    waived = {name: 0.0 if bar.is_floor else np.inf for name, bar in FITTED.items() if getattr(bars, name) is not None}
    return bars._replace(error_mm=0.0, **waived)


def _with(bars: Bars, name: str, value: float) -> Bars:
    return bars._replace(**{name: float(f"{value:.3g}")})


def read(path: Path = KEPT_IN) -> dict[str, list[Sample]]:
    """The samples of each form."""
    found: dict[str, list[Sample]] = {form: [] for form in BARS}
    for row in csv.DictReader(path.read_text().splitlines()):
        form, kind, stated, error = (row.pop(name) for name in ("form", *Sample._fields[:3]))
        signs = {name: float(value) for name, value in row.items() if value}
        found[form].append(Sample(kind, stated == "True", float(error), signs))
    return found


def write(found: dict[str, list[Sample]], path: Path = KEPT_IN) -> None:
    rows = [
        {"form": form, "kind": one.kind, "stated": one.stated}
        | {name: f"{value:.4g}" for name, value in ({"error_mm": one.error_mm} | one.signs).items()}
        for form, measured in found.items()
        for one in measured
    ]
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)), lineterminator="\n")
        table.writeheader()
        table.writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ct_calibrate", description=__doc__)
    parser.add_argument("--measure", nargs="+", choices=list(BARS), default=[], help="simulate and measure these again")
    forms = parser.parse_args().measure
    if forms and not os.environ.get("USREG_DATA"):
        parser.error("USREG_DATA must name the folder of the real CTs")
    for form in forms:
        write(read() | {form: list(samples(form))})
    for form, measured in read().items():
        print(form, fit(measured, BARS[form]), flush=True)


if __name__ == "__main__":
    main()
