"""A CT as a body that the scanner can image."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import to_floats
from usreg.compute.grids import sample
from usreg.scan.regrid import Grid, regrid
from usreg.simulation.tissue import Tissue
from usreg.volume import Volume

HEART_REACH_MM = 55.0
NO_CONTRAST = 1e5
"""A level of blood that no voxel reaches."""
LEAST_ENHANCEMENT = 90.0
"""Hounsfield units between the two classes of soft tissue, below which a scan has no contrast."""


@dataclass(frozen=True)
class Look:
    """How tissues echo. Each material is (scatter, impedance, attenuation), as in `Tissue`."""

    lung: tuple[float, float, float] = (1.6, 0.5, 3.0)
    fat: tuple[float, float, float] = (1.4, 1.42, 0.25)
    muscle: tuple[float, float, float] = (1.0, 1.7, 0.2)
    blood: tuple[float, float, float] = (0.09, 1.64, 0.05)
    bone: tuple[float, float, float] = (3.0, 4.0, 3.0)
    texture: float = 0.35
    """How much the scatter varies within one tissue, which the CT does not show."""
    warp_mm: float = 0.0
    """The RMS of a smooth deformation since the CT was taken."""
    seed: int = 0

    @classmethod
    def random(cls, rng: np.random.Generator, warp_mm: float = 0.0) -> "Look":
        def material(low: tuple[float, ...], high: tuple[float, ...]) -> tuple[float, float, float]:
            scatter, impedance, attenuation = np.exp(rng.uniform(np.log(low), np.log(high))).tolist()
            return scatter, impedance, attenuation

        return cls(
            material((0.3, 0.1, 1.2), (3.0, 1.0, 8.0)),
            material((0.5, 1.35, 0.12), (2.8, 1.6, 0.3)),
            material((0.6, 1.65, 0.12), (1.4, 1.75, 0.26)),
            material((0.04, 1.5, 0.02), (0.25, 1.7, 0.1)),
            texture=rng.uniform(0.1, 0.6),
            warp_mm=warp_mm,
            seed=int(rng.integers(2**31)),
        )


class CTAnatomy:
    """Tissue from Hounsfield units. What counts as blood is read from the scan itself, around `heart` (RAS, mm).

    Blood without contrast cannot be told from muscle, and echoes like it.
    """

    def __init__(self, ct: Volume, heart: np.ndarray) -> None:
        self.grid = regrid(ct, max(float(ct.spacing.min()), 1.0))
        self.grid.values.add_(1000)
        ball = torch.randn(1, 20_000, 3, generator=torch.Generator().manual_seed(0))
        near = self.hounsfield(ball[0] * HEART_REACH_MM / 2 + to_floats(heart))
        self.muscle, self.blood = _soft_tissue_levels(near[(near > 0) & (near < 900)])
        brightest = float(near.quantile(0.995))  # the inflow of contrast can be as dense as bone
        self.bone = 300.0 if self.muscle == NO_CONTRAST else max(brightest + 50, self.blood + 300)
        self.look = Look()

    def hounsfield(self, points: Tensor) -> Tensor:
        """(n, 3) -> (n,). Beyond the scan there is air."""
        return Grid(self.grid.values.to(points.device), self.grid.to_world).at(points[None])[0, 0] - 1000

    def tissue(self, points: Tensor) -> Tissue:
        look, flat = self.look, points.reshape(-1, 3)
        rng = np.random.default_rng(look.seed)
        waves, phases, bends = (to_floats(rng.normal(0, s, n), flat.device) for s, n in _WARP)
        units = self.hounsfield(flat + look.warp_mm * torch.sin(flat @ waves + phases) @ bends)
        gap = self.blood - self.muscle
        layers = (
            (look.fat, -550, -250),
            (look.muscle, -50, 10),
            (look.blood, self.muscle + 0.3 * gap, self.muscle + 0.6 * gap),
            (look.bone, self.bone, self.bone + 200),
        )
        mixture = to_floats(np.c_[list(look.lung)], flat.device)
        for material, low, high in layers:
            share = ((units - low) / (high - low)).clamp_(0, 1)
            mixture = torch.lerp(mixture, to_floats(np.c_[list(material)], flat.device), share)
        noise = to_floats(rng.standard_normal((1, 1, 48, 48, 48)), flat.device)
        local = rigid.apply(to_floats(np.linalg.inv(self.grid.to_world), flat.device), flat)
        texture = sample(noise, local[None], rng.uniform(3, 7), beyond="reflection")[0, 0]
        scatter, impedance, attenuation = mixture.view(3, *points.shape[:-1])
        return Tissue(scatter * texture.mul(look.texture).exp().view_as(scatter), impedance, attenuation)


_WARP = ((1 / 35, (3, 8)), (10.0, (8,)), (12**-0.5, (8, 3)))
"""The spread and shape of eight waves' frequencies, phases and displacements, whose sum has an RMS of 1."""


def _soft_tissue_levels(units: Tensor) -> tuple[float, float]:
    """The levels of muscle and of the faintest enhanced blood, by Otsu's split."""
    if len(units) > 100:
        ordered = units.clamp(max=400).sort().values
        below = torch.arange(1, len(ordered))
        low = ordered.cumsum(0)[:-1] / below
        high = (ordered.sum() - low * below) / below.flip(0)
        split = int((below * below.flip(0) * (high - low) ** 2).argmax())
        if high[split] - low[split] > LEAST_ENHANCEMENT and split < 0.85 * len(ordered):
            return float(ordered[: split + 1].quantile(0.4)), float(ordered[split:].quantile(0.3))
    return NO_CONTRAST, NO_CONTRAST + 1


@dataclass(frozen=True)
class Contracted:
    """A CT's anatomy later in its beat: the valves descend towards the apex, and the ventricles narrow and twist."""

    resting: CTAnatomy
    heart: np.ndarray
    contraction: float
    """0 as scanned, and 1 at end-systole."""

    def tissue(self, points: Tensor) -> Tissue:
        rng = np.random.default_rng([self.resting.look.seed, 1])
        to_apex = rng.normal((-0.6, 0.55, -0.55), 0.15)
        axis = to_floats(to_apex / np.linalg.norm(to_apex), points.device)
        offsets = points - to_floats(self.heart, points.device)
        along = (offsets @ axis)[..., None]
        outward = offsets - along * axis
        strength = self.contraction * torch.exp(-outward.square().sum(-1, keepdim=True) / 65**2)
        descent = rng.uniform(8, 13) * torch.exp(-(((along - 10) / 42) ** 2)) * axis
        wring = 0.16 * outward + rng.uniform(0, 0.1) * torch.linalg.cross(axis.expand_as(outward), outward)
        return self.resting.tissue(points + strength * (wring * torch.exp(-(((along - 45) / 32) ** 2)) - descent))
