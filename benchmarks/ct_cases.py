"""Ultrasound of a chest under the conditions that could mislead `locate` and `register_slice`."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

import usreg
from usreg.simulation import Heart, Pair, Scanner
from usreg.simulation.chest import Chest
from usreg.simulation.ct_anatomy import Look
from usreg.simulation.poses import direction, motion

WARP_MM = 1.0
"""The RMS deformation of a real CT's anatomy before it is scanned."""
LOOP_FRAMES = GATES = 10
IMAGES = {
    "same phase": "One image at the CT's phase",
    "systole": "One image in or near systole",
    "spacing": "The spacing 10% off, along every axis or along one",
    "turned": "The plane turned 30° to 150° about the beam",
    "stranger": "Another patient's CT",
    "diastole": "One image at end-diastole, and a CT in systole",
    "gated": "One image of any phase, and a gated CT",
    "gated part": "One image in systole, and a CT gated in diastole alone",
}
LOOPS = {
    "beat": "A loop of one to two beats",
    "beat, any CT": "A loop of one to two beats, and a CT of any phase",
    "alike": "A loop that stands still in systole",
    "part": "A loop of a part of the beat, without the CT's phase",
    "moved": "A loop during which the probe drifts or jumps by 12 to 20 mm",
    "spacing loop": "A loop with the spacing 10% off",
    "turned loop": "A loop in a turned plane",
    "stranger loop": "A loop, and another patient's CT",
}
STATED = ("spacing", "turned", "stranger")
"""These are given with `same_phase`, so that the rule about the phase hides no other fault."""
OTHER_CT = ("diastole", "gated", "gated part", "beat, any CT")
"""These need a CT at another phase, which only a procedural heart has."""
FORMS = {
    "3D": [kind for kind in IMAGES | LOOPS if "turned" not in kind],
    "2D": list(IMAGES | LOOPS),
    "slice": [kind for kind in IMAGES | LOOPS if "turned" not in kind and kind not in (*OTHER_CT, "moved")],
}


class Case(NamedTuple):
    frames: list[Pair]
    """Each frame with its true pose."""
    cts: list[usreg.Volume]
    esophagus: np.ndarray | None
    """None for a slice."""
    stranger: bool

    def run(self, same_phase: bool, guided: bool = True) -> usreg.Registration:
        images = [pair.fixed for pair in self.frames]
        if self.esophagus is None:
            return usreg.register_slice(images, self.cts[0], same_phase=same_phase)
        return usreg.locate(images, self.cts, esophagus=self.esophagus if guided else None, same_phase=same_phase)

    def error_mm(self, result: usreg.Registration) -> float:
        """The mean over the frames, since one transform places them all."""
        errors = [pair.error_mm(result.moving_to_fixed) for pair in self.frames]
        return np.inf if self.stranger else float(np.mean(errors))


def draw(kind: str, form: str, chest: Chest, other: Chest, scanner: Scanner, rng: np.random.Generator) -> Case:
    """`other` is the stranger's chest."""
    flat, stranger, vigour = form != "3D", "stranger" in kind, rng.uniform(0.8, 1.2)
    chest.scanned.look = Look.random(rng, 0 if form == "slice" else WARP_MM)
    moments = [chest.at(phase, vigour) for phase in _phases(kind, rng)]
    if form == "slice":
        seed = rng.integers(2**31)
        frames = [moment.slice_pair(np.random.default_rng(seed), scanner) for moment in moments]
        cts, esophagus = [other.slice_pair(rng, scanner).moving if stranger else frames[0].moving], None
    else:
        pose = chest.probe(rng, flat, turn_deg=rng.uniform(30, 150) if "turned" in kind else 0)
        frames = [
            moment.view(pose @ slip, scanner, flat, 256 if flat else 80, int(rng.integers(2**31)))
            for moment, slip in zip(moments, _slips(kind, len(moments), rng), strict=True)
        ]
        scanned = other if stranger else chest
        cts, esophagus = _cts(kind, scanned, rng), scanned.esophagus
    header = _wrong_spacing(flat, rng) if "spacing" in kind else np.eye(4)
    frames = [Pair(pair.fixed.moved(header), cts[0], header @ pair.moving_to_fixed) for pair in frames]
    return Case(frames, cts, esophagus, stranger)


@lru_cache(maxsize=8)
def gated_ct(heart: Heart) -> list[usreg.Volume]:
    return [Chest.procedural(heart.at(number / GATES), 0.7, 0.3, spacing_mm=2.0).ct for number in range(GATES)]


def _cts(kind: str, chest: Chest, rng: np.random.Generator) -> list[usreg.Volume]:
    if kind not in OTHER_CT:
        return [chest.ct]
    assert isinstance(chest.body, Heart)
    beat = gated_ct(chest.body)
    if kind.startswith("gated"):
        return beat if kind == "gated" else beat[rng.integers(6, 8) :]
    return [beat[rng.integers(3, 5) if kind == "diastole" else rng.integers(GATES)]]


def _phases(kind: str, rng: np.random.Generator) -> np.ndarray:
    share = np.arange(LOOP_FRAMES) / LOOP_FRAMES
    if kind == "gated":
        return rng.uniform(size=1)
    if kind in IMAGES:
        return np.array([rng.normal(0.38, 0.08) if kind in ("systole", "gated part") else 0])
    if kind == "alike":
        return rng.normal(0.38, 0.05) + 0 * share
    if kind == "part":
        return np.linspace(rng.uniform(0.12, 0.35), rng.uniform(0.4, 0.65), LOOP_FRAMES)
    return rng.uniform() + share * rng.choice([1, rng.uniform(1, 2)])


def _slips(kind: str, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The probe's motion since the first frame."""
    if kind != "moved":
        return [np.eye(4)] * count
    turn, shift = direction(rng) * rng.uniform(0, 12), direction(rng) * (1, 1, 0.3)
    shift *= rng.uniform(12, 20) / np.linalg.norm(shift)
    shares = np.linspace(0, 1, count) if rng.uniform() < 0.6 else np.arange(count) >= rng.integers(3, count - 2)
    middle = np.array([0, 0, 70.0])
    return [motion(turn * share, shift * share, middle) for share in shares]


def _wrong_spacing(flat: bool, rng: np.random.Generator) -> np.ndarray:
    axes = [0, 2] if flat else [0, 1, 2]
    scales = np.ones(4)
    scales[axes if rng.uniform() < 0.6 else rng.choice(axes)] = rng.choice([0.9, 1.1])
    return np.diag(scales)
