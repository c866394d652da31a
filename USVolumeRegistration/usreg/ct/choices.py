"""An ultrasound file and a CT as a user chose them, on the command line or in a list."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from usreg.ct.inputs import as_ct_frames, as_echo_planes
from usreg.ct.location import locate
from usreg.ct.points import read_points
from usreg.ct.slices import register_slice
from usreg.errors import InputError
from usreg.files import Sequence, read_sequence
from usreg.files.choices import Choice
from usreg.result import Registration
from usreg.scan.echoes import as_plane
from usreg.scan.inputs import SequenceSource, as_frames, as_sequence
from usreg.volume import Volume


@dataclass(frozen=True)
class Views:
    """The arguments of `usreg.locate`, read from their files."""

    us: list[Volume]
    numbers: list[int]
    """Of `us`, in its file."""
    typed: dict[str, str]
    ct: Sequence
    esophagus: np.ndarray | None
    initial: np.ndarray | None
    phase: float | None
    second_plane: tuple[Volume, ...] = ()

    @classmethod
    def read(
        cls, us: Choice, ct: Path, esophagus: Path | None, start: np.ndarray | None, phase: float | None
    ) -> "Views":
        loop = us.read_sequence()
        numbers = us.numbers(loop)
        points = read_points(esophagus) if esophagus else None
        views = cls([loop.frames[n] for n in numbers], numbers, us.typed("us"), read_sequence(ct), points, start, phase)
        if views.is_slice and (esophagus or start is not None or phase is not None or len(views.ct.frames) > 1):
            raise InputError(f"{ct}: a 2D CT must be one slice, with no esophagus, initial placement or phase")
        return views

    def with_second_plane(self, plane: Choice) -> "Views":
        loop = plane.read_sequence()
        frames = tuple(loop.frames[n] for n in plane.numbers(loop))
        if self.is_slice or len(frames) != len(self.us) or len(as_echo_planes([self.us[0], frames[0]])) != 2:
            raise InputError(
                f"{plane.path}: a second plane needs a 3D CT, as many frames as the first, and a header that turns it"
            )
        return replace(self, second_plane=frames)

    @property
    def is_slice(self) -> bool:
        return min(self.ct.frames[0].voxels.shape) == 1

    def locate(self, same_phase: bool, device: str, weights: Path | None = None) -> Registration:
        """`weights` serve only a CT slice. In the result, "us_frame" counts the frames of the file."""
        if self.is_slice:
            result = register_slice(
                self.us,
                self.ct.frames[0],
                same_phase=same_phase,
                device=device,
                weights=weights,
            )
        else:
            result = locate(
                [*self.us, *self.second_plane],
                self.ct,
                esophagus=self.esophagus,
                initial=self.initial,
                phase=self.phase,
                same_phase=same_phase,
                device=device,
            )
        if "us_frame" in result.signs:
            result = replace(result, signs=result.signs | {"us_frame": self.numbers[int(result.signs["us_frame"])]})
        return result.made_with(**self.typed)

    def shown(self, result: Registration) -> tuple[Volume, Volume]:
        """The ultrasound frame and the CT frame that `result` rests on."""
        number = self.numbers.index(int(result.signs.get("us_frame", self.numbers[0])))
        return frames_shown(self.us, self.ct, replace(result, signs=result.signs | {"us_frame": number}))


def frames_shown(us: SequenceSource, ct: SequenceSource, result: Registration) -> tuple[Volume, Volume]:
    """The ultrasound frame and the CT frame that `result` rests on, of the images that it was found for."""
    echoes, number = as_echo_planes(us)[0], int(result.signs.get("us_frame", 0))
    if number not in echoes:
        raise InputError(f"ultrasound: the result rests on frame {number} of another loop; pass that loop")
    ct = as_sequence(ct, "ct")
    frames = as_frames(ct, "ct")
    if min(frames[0].voxels.shape) == 1:
        return echoes[number], as_plane(frames[0])
    if "ct_frame" in result.signs:
        return echoes[number], frames[int(result.signs["ct_frame"])]
    return echoes[number], as_ct_frames(ct, result.options.get("phase", 0))[0]
