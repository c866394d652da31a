"""A stretch of an intervention: a beating, breathing heart with a catheter in it, under a probe that moves."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from usreg.simulation.deformation import Bent
from usreg.simulation.devices import WithCatheter
from usreg.simulation.heart import Heart
from usreg.simulation.planes import scan_plane
from usreg.simulation.poses import behind_left_atrium, direction, motion, probe_move
from usreg.simulation.scanner import Scanner
from usreg.simulation.tissue import Anatomy, Tissue
from usreg.volume import Volume

PAN_DEG_A_SECOND = 25.0
PLANE_PIXELS = 3
"""A 2D image has this many times as many pixels along a side as a volume has voxels."""


class Frame(NamedTuple):
    volume: Volume
    """In a 2D mode, the first plane."""
    moving_to_fixed: np.ndarray
    """The true pose of `volume` relative to the heart, against that of the reference."""
    time: float
    phase: float
    in_contact: bool
    second_plane: Volume | None = None

    @property
    def image(self) -> Volume | list[Volume]:
        """What `Tracker.update` takes."""
        return self.volume if self.second_plane is None else [self.volume, self.second_plane]


class Stage(NamedTuple):
    """What the operator does from `start`, in seconds, until the next stage."""

    start: float
    view_deg: tuple[float, float, float] = (0, 0, 0)
    """A rotation vector about the apex, from the reference's view. The probe turns there steadily, and then rests."""
    planes_deg: tuple[float, ...] = ()
    """No angle for 3D, one for 2D and two for biplane."""
    scanner: Scanner | None = None
    """Another depth, zoom or gain."""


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
    rest_s: float = 0.0
    """For so long at the start, the probe and the breath are held."""
    irregularity: float = 0.05
    """The spread of the beats' lengths and strengths: about 0.2 in atrial fibrillation."""
    bend_mm: float = 0.0
    """How much the heart's shape varies from beat to beat."""
    scanner: Scanner = field(default_factory=Scanner)
    stages: tuple[Stage, ...] = ()
    """In order of time. Before the first, the probe takes volumes in the reference's view."""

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
        view = np.zeros(3)
        for number in range(round(seconds * self.rate_hz)):
            time = number / self.rate_hz
            beat = np.random.default_rng([self.seed, 5, int(phase)])
            pace, vigour = beat.normal(1, (self.irregularity, 1.2 * self.irregularity)).clip(0.5, 1.5).tolist()
            moving_s = max(time - self.rest_s, 0)
            wander = np.sin(2 * np.pi * moving_s / periods + offsets) - np.sin(offsets)
            breath = self.drift * np.sin(np.pi * moving_s / 4.2) ** 2
            pose = motion(breath * breath_turn, breath * breath_shift, np.array([0, 0, 50.0]))
            pose = pose @ motion(self.drift * wander[:3] * (3, 3, 5), self.drift * wander[3:6] * (2.5, 2.5, 0.7))
            stage = [Stage(0), *(stage for stage in self.stages if stage.start <= time)][-1]
            to_go = stage.view_deg - view
            view += to_go * min(PAN_DEG_A_SECOND / self.rate_hz / (np.linalg.norm(to_go) + 1e-9), 1)
            pose = pose @ motion(view, np.zeros(3))
            if sum(time >= moment for moment in self.jerks) % 2:
                pose = pose @ jerk
            in_contact = not any(start <= time < stop for start, stop in self.no_contact)
            tip = np.array([0, 0, -15]) + 7 * wander[6:]
            heart: Anatomy = self.heart.at(phase, vigour)
            if self.bend_mm:
                heart = Bent(heart, self.bend_mm, int(beat.integers(2**31)))
            body = WithCatheter(heart, np.array([-50.0, -5, -25]), tip)
            seen, setup = body if in_contact else Air(), replace(self, scanner=stage.scanner or self.scanner)
            planes = [setup.plane(seen, pose, angle, 2 * number + n) for n, angle in enumerate(stage.planes_deg)]
            (image, truth), *second = planes or [(setup.scan(seen, pose, number), pose)]
            yield Frame(image, truth, time, phase % 1, in_contact, second[0][0] if second else None)
            phase += pace * self.beats_per_minute / 60 / self.rate_hz

    def scan(self, body: Anatomy, pose: np.ndarray, seed: int) -> Volume:
        """One volume, with the probe at `pose` against that of the reference."""
        return self.scanner.scan(body, self._first_view @ pose, self.size, self.seed * 10**6 + seed)

    def plane(self, body: Anatomy, pose: np.ndarray, angle_deg: float, seed: int) -> tuple[Volume, np.ndarray]:
        """A 2D image at a multiplane angle, and its true pose. Its header, like a screen's, gives only the spacing."""
        pose = pose @ motion(np.array([0, 0, angle_deg]), np.zeros(3))
        pixels = PLANE_PIXELS * self.size
        image = scan_plane(self.scanner, body, self._first_view @ pose, pixels, self.seed * 10**6 + seed)
        header = np.diag([*image.spacing, 1])
        return Volume(image.voxels, header), pose @ image.voxel_to_world @ np.linalg.inv(header)

    @property
    def _first_view(self) -> np.ndarray:
        return behind_left_atrium(np.random.default_rng([self.seed, 6]))
