"""`usreg.locate` on simulated ultrasound with a known pose, and against another patient's CT."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

import usreg
from benchmarks.ct_cases import GATES, WARP_MM
from benchmarks.ct_chests import OtherScanner
from usreg.simulation import Heart, Pair
from usreg.simulation.chest import Chest
from usreg.simulation.ct_anatomy import Look
from usreg.simulation.poses import direction, motion

RIGHT_MM = 5.0


class Outcome(NamedTuple):
    error_mm: float
    trusted: bool
    expected_mm: float


def draw_view(chest: Chest, rng: np.random.Generator, flat: bool, size: int) -> Pair:
    """The header places the image anywhere, so that it says nothing of the probe."""
    chest.scanned.look = Look.random(rng, WARP_MM)
    pair = chest.view(chest.probe(rng, flat), OtherScanner.random(rng), flat, size, int(rng.integers(2**31)))
    header = motion(direction(rng) * rng.uniform(0, 180), rng.uniform(-200, 200, 3))
    return Pair(pair.fixed.moved(header), pair.moving, header @ pair.moving_to_fixed)


def outcome(pair: Pair, result: usreg.Registration) -> Outcome:
    return Outcome(pair.error_mm(result.moving_to_fixed), result.trusted, result.expected_error_mm)


def row(name: str, outcomes: list[Outcome], strangers: list[bool]) -> str:
    errors, trusted, expected = np.array(outcomes).T
    good, bad = (int((trusted * which).sum()) for which in (errors <= RIGHT_MM, errors > RIGHT_MM))
    cells = (
        name,
        f"{good}/{len(errors)}",
        (errors <= RIGHT_MM).sum(),
        f"{np.median(errors):.2f}",
        f"{(trusted * (errors <= expected)).sum():.0f}/{trusted.sum():.0f}",
        bad,
        f"{sum(strangers)}/{len(strangers)}",
    )
    return "| " + " | ".join(map(str, cells)) + " |"


HEADER = (
    "| CT | Trusted and within 5 mm | Within 5 mm | Median, mm | Within the expected error | Wrong but trusted "
    "| Trusted with another's CT |\n" + "|---" * 7 + "|"
)


def _locate(pair: Pair, scanned: Chest, chest: Chest, rng: np.random.Generator, placed: bool) -> usreg.Registration:
    """A rough placement lays the middle of the heart 10 mm and 10 degrees off."""
    if not placed:
        return usreg.locate(pair.fixed, chest.ct, esophagus=chest.esophagus, same_phase=True)
    slip = motion(10 * direction(rng), 10 * direction(rng) + scanned.heart - chest.heart, chest.heart)
    return usreg.locate(pair.fixed, chest.ct, initial=pair.moving_to_fixed @ slip, same_phase=True)


def measure(chests: dict[str, Chest], flat: bool, placed: bool, count: int, seed: int) -> None:
    """Every third view is also located in the neighbouring chest of the list."""
    print(f"\nlocate, {'2D' if flat else '3D'}, from {'a rough placement' if placed else 'the esophagus'}\n\n{HEADER}")
    listed = list(chests.values())
    for number, (name, chest) in enumerate(chests.items()):
        rng, other = np.random.default_rng([seed, number, flat, placed]), listed[number ^ 1]
        outcomes, strangers = [], []
        for case in range(count):
            pair = draw_view(chest, rng, flat, 256 if flat else 112)
            outcomes.append(outcome(pair, _locate(pair, chest, chest, rng, placed)))
            if case % 3 == 0:
                strangers.append(_locate(pair, chest, other, rng, placed).trusted)
        print(row(name, outcomes, strangers), flush=True)


def measure_gated(count: int, seed: int) -> None:
    """A procedural heart's CT in ten frames, and ultrasound loops that start at any moment of its beat."""
    print(f"\nlocate in a gated CT\n\n{HEADER}")
    heart = Heart(2000 + seed)
    beat = [Chest.procedural(heart.at(number / GATES), 0.7, 0.3) for number in range(GATES)]
    frames, line = [chest.ct for chest in beat], beat[0].esophagus
    for flat in (False, True):
        rng = np.random.default_rng([seed, flat])
        outcomes: dict[str, list[Outcome]] = defaultdict(list)
        for phase in rng.uniform(size=count):
            pose, scanner, size = beat[0].probe(rng, flat), OtherScanner.random(rng), 256 if flat else 80
            moments = (replace(beat[0], body=heart.at(phase + number / GATES)) for number in range(GATES))
            loop = [moment.view(pose, scanner, flat, size, int(rng.integers(2**31))) for moment in moments]
            image, locate = loop[0].fixed, partial(usreg.locate, esophagus=line)
            for name, result in {
                "gated CT, phase given": locate(image, frames, phase=phase),
                "gated CT, phase found": locate(image, frames),
                "one CT, ultrasound loop": locate([pair.fixed for pair in loop], frames[0]),
                "one CT, one image of any phase": locate(image, frames[0]),
            }.items():
                outcomes[name].append(outcome(loop[0], result))
        for name, found in outcomes.items():
            print(row(f"{'2D' if flat else '3D'}, {name}", found, []), flush=True)
