"""Pairs that differ as two real acquisitions do. Procedural hearts and real recordings go through one scanner."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from benchmarks.pairs import any_heart, any_recording, generator, rays_for
from training.comparison.looks import Specimen
from usreg.compute.backend import to_floats
from usreg.compute.grids import sample
from usreg.simulation import Heart, Scanner
from usreg.simulation.acquisitions import Acquisition, DeformedPair
from usreg.simulation.artefacts import Artefacts
from usreg.simulation.deformation import Bent
from usreg.simulation.devices import WithCatheter, WithRing
from usreg.simulation.poses import behind_left_atrium, direction, motion, probe_move
from usreg.simulation.tissue import Anatomy, Tissue


@dataclass(frozen=True)
class Conditions:
    """Ranges to draw from. Lengths are shares of the volume's longest side."""

    degrees: tuple[float, float] = (5, 25)
    shift: tuple[float, float] = (0.03, 0.12)
    bend: tuple[float, float] = (0, 0)
    phase: tuple[float, float] = (0, 0)
    """Shares of a beat between the scans. Only procedural hearts beat."""
    mixture: float = 0.0
    """The strength of a random mixture of all artefacts."""
    haze: tuple[float, float] = (0, 0)
    grain_db: tuple[float, float] = (0, 0)
    slant: float = 0.0
    contact: tuple[float, float] = (1, 1)
    """The share of the anatomy's echo that reaches the probe."""
    devices: float = 0.0
    """The chance of a catheter with a clip, which moves by itself, and half the chance of a ring."""
    slab: bool = False


_REST = Conditions(degrees=(0, 0), shift=(0, 0))
CONDITIONS = {
    "bent": Conditions(bend=(0.008, 0.012)),
    "haze": Conditions(haze=(0.5, 1.3)),
    "device": Conditions(devices=1),
    "angle": Conditions(slant=0.9),
    "slab": Conditions(slab=True),
    "all": Conditions(bend=(0.004, 0.008), mixture=1, devices=1),
    "rest": replace(_REST, bend=(0, 0.004), mixture=0.8, devices=0.5),
    "frozen": Conditions(grain_db=(3, 6)),
    # From here on a rejection is a good answer too.
    "warped": Conditions(bend=(0.015, 0.045)),
    "phases": Conditions(degrees=(0, 25), shift=(0, 0.12), phase=(0.03, 0.5), mixture=0.5),
    "faint": Conditions(haze=(1, 3), contact=(0.08, 0.4)),
    "nudged": Conditions(degrees=(0, 6), shift=(0.01, 0.05), haze=(0, 2.5), grain_db=(0, 7), contact=(0.15, 1)),
}


@dataclass(frozen=True)
class Scanned:
    """A real recording as a body. Its grey levels are taken back to echoes, and its centre is the origin."""

    specimen: Specimen
    scale: float
    gain: float

    def tissue(self, points: Tensor) -> Tissue:
        where = (points.reshape(1, -1, 3) / self.scale + to_floats(self.specimen.centre)) / to_floats(
            self.specimen.spacing
        )
        grey = sample(self.specimen.tissue[None, None], where, beyond="border").view(points.shape[:-1])
        decibels = 15 + Scanner.dynamic_range_db * ((self.gain * grey.clamp(min=1) / 255) ** (1 / 1.7) - 1)
        return Tissue(10 ** (decibels / 20), torch.ones_like(grey), torch.full_like(grey, 0.11))

    def at_rest(self, points: Tensor) -> Tensor:
        return points


def make_lifelike(source: str, tier: str, seed: int, size: int = 72) -> DeformedPair:
    rng, conditions = generator("lifelike", source, tier, seed), CONDITIONS[tier]
    scanner = replace(Scanner.random(rng), rays=rays_for(size), artefacts=_artefacts(conditions, rng))
    contact = rng.uniform(*conditions.contact)
    artefacts = scanner.artefacts
    artefacts = replace(artefacts, haze=artefacts.haze / contact, reverberation=artefacts.reverberation / contact)
    scanner = replace(scanner, artefacts=artefacts, gain_db=scanner.gain_db + 20 * np.log10(contact))
    side = scanner.depth_mm * max(1, 2 * np.sin(np.radians(max(scanner.width_deg, scanner.thickness_deg) / 2)))

    bodies: list[Heart | Scanned]
    if source == "simulated":
        heart, phase = any_heart(rng), rng.random()
        bodies = [heart.at(phase), heart.at(phase + rng.uniform(*conditions.phase))]
        middle = behind_left_atrium(rng)
    else:
        specimen = any_recording(source, rng)
        gain = 160 / float(
            specimen.tissue[::3, ::3, ::3][specimen.sector[::3, ::3, ::3] > 0].quantile(0.9)
        )  # as a wall
        bodies = [Scanned(specimen, 1.1 * side / specimen.extent.max(), gain)] * 2
        middle = motion(direction(rng) * rng.uniform(0, 180), np.zeros(3))
        middle[:3, 3] = -0.62 * scanner.depth_mm * middle[:3, 2]
    half = probe_move(rng, rng.uniform(*conditions.degrees) / 2, rng.uniform(*conditions.shift) * side / 2)

    tip = (middle @ [*rng.normal((0, 0, 0.45 * scanner.depth_mm), 0.07 * side), 1])[:3]
    entry, devices, ring = tip + side * direction(rng), rng.random(), rng.normal((0, 0, 1), 0.1)
    bend = rng.uniform(*conditions.bend) * side, int(rng.integers(2**31)), rng.uniform(0.5, 1.2) * side

    def acquisition(body: Heart | Scanned, pose: np.ndarray, sign: int) -> Acquisition:
        solid: Anatomy = body
        if devices < conditions.devices / 2:
            solid = WithRing(solid, np.zeros(3), ring / np.linalg.norm(ring), 0.11 * side)
        if devices < conditions.devices:
            stray = direction(rng) * rng.uniform(0.02, 0.07) * side
            solid = WithCatheter(solid, entry + stray, tip + stray, 0.017 * side, 0.04 * side)
        bent = Bent(solid, sign * bend[0] / 2, *bend[1:])
        own = replace(scanner, thickness_deg=30) if conditions.slab and sign > 0 else scanner
        return Acquisition(own, bent, lambda points: body.at_rest(bent.at_rest(points)), pose, int(rng.integers(2**31)))

    first, second = acquisition(bodies[0], middle @ np.linalg.inv(half), -1), acquisition(bodies[1], middle @ half, 1)
    return DeformedPair.of(first, second, size)


def _artefacts(conditions: Conditions, rng: np.random.Generator) -> Artefacts:
    mixed = Artefacts.random(rng, conditions.mixture)
    haze = rng.uniform(*conditions.haze)
    return replace(
        mixed,
        haze=mixed.haze + haze,
        reverberation=mixed.reverberation + haze * rng.uniform(0.3, 1.3),
        grain_db=mixed.grain_db + rng.uniform(*conditions.grain_db),
        slant=max(mixed.slant, conditions.slant),
        persistence=min(rng.uniform(0, 1.4), 1) if conditions.shift[1] == 0 else mixed.persistence,
        sound_error=mixed.sound_error * conditions.mixture,
    )
