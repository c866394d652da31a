"""The chests that the CT benchmark measures on, none of which the method was tuned on, and its scanner."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from training.slices.marks import public_marks
from usreg import read_volume
from usreg.compute import rigid
from usreg.compute.backend import CPU, to_floats
from usreg.compute.grids import blur
from usreg.simulation import Heart, Scanner
from usreg.simulation.chest import Chest
from usreg.simulation.tissue import Anatomy

REAL = ("lidc-idri-0003", "aortic-cta")
PROCEDURAL = {"procedural, left heart enhanced": (0.7, 0.0), "procedural, no contrast": (0.0, 0.0)}
"""The contrast in the left and the right heart."""


def chests(seed: int) -> Iterator[tuple[str, Chest]]:
    """The real CTs, if USREG_DATA names their folder, then the procedural ones."""
    for name in REAL if os.environ.get("USREG_DATA") else ():
        marks = public_marks(name)
        assert marks is not None
        yield name, Chest.of(read_volume(Path(os.environ["USREG_DATA"], "ct", f"{name}.nii.gz")), *marks)
    for number, (name, contrast) in enumerate(PROCEDURAL.items()):
        yield name, Chest.procedural(Heart(1000 + 2 * seed + number), *contrast)


@dataclass(frozen=True)
class OtherScanner(Scanner):
    """Forms its image otherwise than the project's own scanner.

    Echoes add coherently, the gain follows each depth's mean level, the compression is a power law, and the strongest
    boundaries reverberate.
    """

    power: float = 0.5

    @classmethod
    def random(cls, rng: np.random.Generator) -> "OtherScanner":
        depth, width, thickness, beam, noise, power = rng.uniform(
            (90, 65, 55, 0.6, 0.03, 0.4), (160, 100, 90, 1.7, 0.1, 0.8)
        )
        return cls(depth, width, thickness, beam_deg=beam, noise=noise, near_mm=rng.uniform(2, 10), power=power)

    def echoes(self, anatomy: Anatomy, probe_to_body: np.ndarray, seed: int, device: torch.device = CPU) -> Tensor:
        angles = (self.thickness_deg, self.width_deg)
        y, x, depth = torch.meshgrid(*((torch.arange(n) + 0.5) / n for n in self.rays), indexing="ij")
        slopes = [((x - 0.5) * np.radians(angles[1])).tan(), ((y - 0.5) * np.radians(angles[0])).tan(), x * 0 + 1]
        points = torch.nn.functional.normalize(torch.stack(slopes, -1), dim=-1) * (depth * self.depth_mm)[..., None]
        points = self.artefacts.true_places(points, seed)
        tissue = anatomy.tissue(rigid.apply(to_floats(probe_to_body), points.view(-1, 3)).view_as(points))

        step, impedance = self.depth_mm / self.rays[2], tissue.impedance
        reflected = (impedance.diff(prepend=impedance[..., :1]) / (2 * impedance)).clamp(-0.9, 0.9)
        reaching = (1 - reflected**2).cumprod(-1) * 10 ** (-(tissue.attenuation * step).cumsum(-1) / 20)
        specular = 12 * reflected.abs() / step * reaching
        lag = round(9 / step)
        specular[..., lag:] += 0.15 * specular[..., :-lag] * (reflected[..., :-lag].abs() > 0.1)

        amplitude, ray_angle = tissue.scatter * reaching + specular, np.radians(self.width_deg / self.rays[1])
        gained = _depth_gain(reaching)  # the artefacts' strengths are stated against tissue as it is shown
        amplitude = (
            self.artefacts.on_power((amplitude * gained) ** 2, depth[0, 0] * self.depth_mm, ray_angle).sqrt() / gained
        )
        scatterers, hiss = torch.randn(2, 2, *self.rays, generator=torch.Generator().manual_seed(seed))
        spread = [round(max(self.beam_deg * n / a, 0.4), 1) for n, a in zip(self.rays, angles, strict=False)] + [0.6]
        field = blur(scatterers * amplitude, spread)
        envelope = (field / blur(scatterers, spread).std() + 0.2 * self.noise * hiss).square().sum(0).sqrt()
        envelope *= gained
        return 255 * (envelope / envelope.flatten()[::7].quantile(0.985)).clamp(max=1) ** self.power


def _depth_gain(reaching: Tensor) -> Tensor:
    level = blur(reaching.mean((0, 1), keepdim=True), [0.3, 0.3, 12.0])
    return 1 / (level / level.max()).clamp(min=0.08)
