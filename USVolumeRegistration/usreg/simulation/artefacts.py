"""What a real scanner adds to the anatomy. Each part varies by itself, and 0 leaves it out.

Fields here lie along the rays, as (across the thickness, across the width, depth).
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_floats
from usreg.compute.grids import blur

SCATTERER_MM = 0.8
"""A probe that moves this far against the tissue sees other speckle."""


@dataclass(frozen=True)
class Artefacts:
    seed: int = 0
    """Draws whatever is fixed to the probe. Two scans with one seed share it."""
    haze: float = 0.0
    """The echo of near-field haze at the probe, where that of myocardium is 1."""
    reverberation: float = 0.0
    """The echo of the first of the arcs that ringing in the esophagus wall draws."""
    side_lobes: float = 0.0
    """The share of each echo's amplitude that is smeared sideways."""
    grain_db: float = 0.0
    """The spread of a texture that multiplies the echoes, and stays with the probe however it moves."""
    persistence: float = 0.0
    """The share of the speckle that stays while the probe rests. The remainder is new in every scan."""
    slant: float = 0.0
    """From 0 to 1: how much a wall fades where it runs along the beam."""
    seam_mm: float = 0.0
    """How far apart the four parts of a multi-beat volume lie."""
    sound_error: float = 0.0
    """The share by which sound is faster than the scanner assumes."""

    @classmethod
    def random(cls, rng: np.random.Generator, strength: float = 1.0) -> "Artefacts":
        """A mixture in which about a third of the parts are absent. A `strength` of 1 is an ordinary poor image."""
        parts = rng.uniform(-0.5, 1, 7).clip(min=0) * strength * (1.5, 1.5, 0.25, 2.0, 1.0, 0.8, 0.6)
        drawn = cls(int(rng.integers(2**31)), *[*parts.tolist(), rng.uniform(-0.02, 0.02)])
        return replace(drawn, persistence=min(drawn.persistence, 1), slant=min(drawn.slant, 1))

    def true_places(self, points: Tensor, scan_seed: int) -> Tensor:
        """Where the echoes that are drawn at (..., 3) points of the probe's frame come from."""
        if self.sound_error:  # it stretches each ray and, by Snell's law, the sine of the angle at which it is steered
            ratio, sideways = 1 + self.sound_error, points[..., :2] * (1 + self.sound_error)
            depth = points[..., 2:]  # no ray goes beyond 63°, where the law is carried on smoothly
            within = torch.maximum(depth, points[..., :2].norm(dim=-1, keepdim=True) / 2)
            squared = points.square().sum(-1, keepdim=True) - sideways.square().sum(-1, keepdim=True)
            ahead = (squared + (within**2 - depth**2)).clamp(min=0).sqrt() + (depth - within)
            points = ratio * torch.cat([sideways, ahead], -1)
        if self.seam_mm:
            shifts = np.random.default_rng([scan_seed, 8]).normal(0, self.seam_mm / 3**0.5, (4, 3))
            part = (points[..., 1] / points[..., 2].clamp(min=1) * 3 + 2).clamp(0, 3).long()
            points = points + to_floats(shifts - shifts.mean(0), points.device)[part]
        return points

    def on_power(self, power: Tensor, depths: Tensor, ray_angle: float) -> Tensor:
        """The echoes' power with the artefacts in it. `ray_angle` is the radians between two rays."""
        rng, generator = np.random.default_rng([self.seed, 9]), torch.Generator(power.device).manual_seed(self.seed)

        def texture(finest: float, coarsest: float) -> Tensor:
            """Of unit variance. Its grains are between these shares of the sector wide."""
            share = np.exp(rng.uniform(np.log(finest), np.log(coarsest)))
            sigmas = [round(max(share * length * rng.uniform(0.7, 1.4), 0.4), 1) for length in power.shape]
            noise = blur(torch.randn(power.shape, generator=generator, device=power.device), sigmas)
            return (noise - noise.mean()) / noise.std()

        if self.slant:
            power = power * (1 - self.slant + 2 * self.slant * _facing(power, depths, ray_angle)) ** 2
        if self.side_lobes:
            power = power + self.side_lobes**2 * blur(power, [0.12 * n for n in power.shape[:2]] + [0.7])
        if self.haze:
            fading = torch.exp(-depths / (rng.uniform(0.12, 0.35) * depths[-1])) + rng.uniform(0.02, 0.15)
            power = power + (self.haze * fading * (rng.uniform(0.3, 0.7) * texture(0.008, 0.04)).exp()) ** 2
        if self.reverberation:
            bounces = depths / rng.uniform(7, 18)
            arcs = rng.uniform(0.55, 0.8) ** (bounces - 1) * torch.cos(np.pi * bounces) ** 12
            power = power + (self.reverberation * arcs * (0.6 * texture(0.03, 0.1)).exp()) ** 2
        if self.grain_db:
            power = power * 10 ** (self.grain_db / 10 * texture(0.007, 0.02))
        return power

    def on_scatterers(self, fresh: Tensor, in_body: Tensor) -> Tensor:
        """(2, ...) unit noise, of which the lasting part depends on the (..., 3) places in the body alone."""
        if not self.persistence:
            return fresh
        table = to_floats(np.random.default_rng([self.seed, 10]).standard_normal((2, 2**16)), fresh.device)
        x, y, z = (in_body / SCATTERER_MM).floor().long().unbind(-1)
        lasting = table[:, (x * 40_503 ^ y * 25_621 ^ z * 59_393) % 2**16]
        return self.persistence**0.5 * lasting + (1 - self.persistence) ** 0.5 * fresh


def _facing(power: Tensor, depths: Tensor, ray_angle: float) -> Tensor:
    """From 0 where the walls nearby run along the beam, to 1 where they lie across it."""
    across, along, deep = torch.gradient(blur(power.clamp(min=1e-3).log(), 1.0))
    deep = (deep / (depths[1] - depths[0])).square()
    sideways = (across.square() + along.square()) / (ray_angle * depths.clamp(min=10)).square()
    facing, whole = blur(torch.stack([deep, deep + sideways]), 2.0)
    return (facing + 5e-4) / (whole + 1e-3)
