"""Two recordings as a user chose them: which frames are registered, and which show the result at like phases."""

from dataclasses import dataclass, replace
from math import ceil, floor
from typing import Any, NamedTuple

import numpy as np

from usreg.errors import InputError
from usreg.files.choices import Choice
from usreg.registration import register
from usreg.result import Registration
from usreg.scan.inputs import as_ultrasound
from usreg.tracking.phases import cardiac_phases
from usreg.volume import Volume


class Shown(NamedTuple):
    volume: Volume
    frames: tuple[int, ...]
    """Its number in the file, or the numbers of the two frames that it is a blend of."""


@dataclass(frozen=True)
class Recording:
    """The chosen frames of a file, as from `as_ultrasound`."""

    frames: tuple[Volume, ...]
    numbers: list[int]
    typed: dict[str, str]

    @classmethod
    def read(cls, choice: Choice, role: str) -> "Recording":
        sequence = choice.read_sequence()
        numbers = list(cardiac_phases(sequence, choice.r_wave_times())) if choice.r_waves else choice.numbers(sequence)
        return cls(tuple(as_ultrasound(sequence.frames[n], role) for n in numbers), numbers, choice.typed(role))

    def at(self, position: float) -> Shown:
        """A position that is not whole lies midway between two frames, and the first follows the last."""
        first, second = floor(position), ceil(position) % len(self.frames)
        if first == second:
            return Shown(self.frames[first], (self.numbers[first],))
        one, other = self.frames[first], self.frames[second]
        blend = (one.voxels.astype(np.float32) + other.voxels) / 2
        voxels = blend.astype(np.result_type(one.voxels, other.voxels))
        return Shown(replace(one, voxels=voxels), (self.numbers[first], self.numbers[second]))


@dataclass(frozen=True)
class Recordings:
    fixed: Recording
    moving: Recording
    paired: bool
    """Whether the user has said which frames belong together. If not, the images decide."""

    @classmethod
    def read(cls, fixed: Choice, moving: Choice) -> "Recordings":
        one, other = Recording.read(fixed, "fixed"), Recording.read(moving, "moving")
        counts = len(one.frames), len(other.frames)
        if 1 in counts and (fixed.r_waves or moving.r_waves):
            raise InputError(
                f"{fixed.path if counts[0] == 1 else moving.path}: it is one volume, whose phase R waves cannot tell; "
                "leave them out to find it from the images, or name the frame that matches"
            )
        paired = min(counts) > 1 and all(choice.frame or choice.r_waves for choice in (fixed, moving))
        if paired and counts[0] != counts[1]:
            raise InputError(
                f"{moving.path}: frames chosen in both recordings are paired in order, "
                f"but there are {counts[0]} fixed and {counts[1]} moving"
            )
        return cls(one, other, paired)

    def register(self, **options: Any) -> Registration:
        """`options` go to `usreg.register`."""
        frames = (range(len(self.fixed.frames)),) * 2 if self.paired else None
        result = register(self.fixed.frames, self.moving.frames, frames=frames, **options)
        return result.made_with(**self.fixed.typed, **self.moving.typed)

    def at_like_phases(self, result: Registration) -> tuple[Shown, Shown]:
        """A fixed and a moving volume that show `result`."""
        fixed, moving = self.fixed, self.moving
        if self.paired or len(fixed.frames) == len(moving.frames) == 1:
            return fixed.at(0), moving.at(0)
        longer, shorter = result.signs["frame"], result.signs["other_frame"]
        if len(fixed.frames) >= len(moving.frames):
            return fixed.at(longer), moving.at(shorter)
        return fixed.at(shorter), moving.at(longer)
