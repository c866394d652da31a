"""A stretch of an intervention: a beating, breathing heart with a catheter in it, under a probe that moves."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from torch import Tensor

from usreg.simulation.deformation import Bent
from usreg.simulation.devices import WithCatheter
from usreg.simulation.heart import Heart
from usreg.simulation.poses import behind_left_atrium, direction, motion, probe_move
from usreg.simulation.scanner import Scanner
from usreg.simulation.tissue import Anatomy, Tissue
from usreg.volume import Volume


class Frame(NamedTuple):
    volume: Volume
    moving_to_fixed: np.ndarray
    """The true pose of the probe relative to the heart, against that of the reference."""
    time: float
    phase: float
    in_contact: bool


class Air:
    """What a probe sees once it has left the wall of the esophagus: its own ringing, then nothing."""

    def tissue(self, points: Tensor) -> Tissue:
        one = points.new_ones(points.shape[:-1])
        return Tissue(2 * one, one, 3 * one)


@dataclass(frozen=True)
class Procedure:
    seed: int = 0
    size: int = 96
    rate_hz: float = 10.0
    beats_per_minute: float = 68.0
    jerks: tuple[float, ...] = ()
    """Times in seconds at which the probe jumps by 35° and 10 mm. Every second jerk takes it back."""
    no_contact: tuple[tuple[float, float], ...] = ()
    """From when to when the probe is off the wall."""
    drift: float = 1.0
    """Scales the slow wander of the probe, about 6° and 4 mm, and breathing, about 4 mm."""
    irregularity: float = 0.05
    """The spread of the beats' lengths and strengths: about 0.2 in atrial fibrillation."""
    bend_mm: float = 0.0
    """How much the heart's shape varies from beat to beat."""
    scanner: Scanner = field(default_factory=Scanner)

    @property
    def heart(self) -> Heart:
        return Heart(self.seed)

    def reference(self, frames: int = 10, start: float = 0.0) -> list[Volume]:
        """One heartbeat from phase `start`, with the probe and the breath held and no catheter."""
        return [self.scan(self.heart.at(start + n / frames), np.eye(4), 10**5 + n) for n in range(frames)]

    def frames(self, seconds: float) -> Iterator[Frame]:
        rng = np.random.default_rng([self.seed, 4])
        phase = rng.random()
        periods, offsets = rng.uniform(9, 30, 9), rng.uniform(0, 2 * np.pi, 9)
        breath_turn, breath_shift, jerk = 1.5 * direction(rng), 4 * direction(rng), probe_move(rng, 35, 10)
        for number in range(round(seconds * self.rate_hz)):
            time = number / self.rate_hz
            beat = np.random.default_rng([self.seed, 5, int(phase)])
            pace, vigour = beat.normal(1, (self.irregularity, 1.2 * self.irregularity)).clip(0.5, 1.5).tolist()
            wander = np.sin(2 * np.pi * time / periods + offsets) - np.sin(offsets)
            breath = self.drift * np.sin(np.pi * time / 4.2) ** 2
            pose = motion(breath * breath_turn, breath * breath_shift, np.array([0, 0, 50.0]))
            pose = pose @ motion(self.drift * wander[:3] * (3, 3, 5), self.drift * wander[3:6] * (2.5, 2.5, 0.7))
            if sum(time >= moment for moment in self.jerks) % 2:
                pose = pose @ jerk
            in_contact = not any(start <= time < stop for start, stop in self.no_contact)
            tip = np.array([0, 0, -15]) + 7 * wander[6:]
            heart: Anatomy = self.heart.at(phase, vigour)
            if self.bend_mm:
                heart = Bent(heart, self.bend_mm, int(beat.integers(2**31)))
            body = WithCatheter(heart, np.array([-50.0, -5, -25]), tip)
            yield Frame(self.scan(body if in_contact else Air(), pose, number), pose, time, phase % 1, in_contact)
            phase += pace * self.beats_per_minute / 60 / self.rate_hz

    def scan(self, body: Anatomy, pose: np.ndarray, seed: int) -> Volume:
        """One volume, with the probe at `pose` against that of the reference."""
        view = behind_left_atrium(np.random.default_rng([self.seed, 6]))
        return self.scanner.scan(body, view @ pose, self.size, self.seed * 10**6 + seed)
