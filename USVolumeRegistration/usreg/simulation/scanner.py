"""A phased-array scanner. Echoes are formed along rays, so every artefact moves with the probe.

The probe's frame is in mm, with the apex of the sector at the origin and the beam along z.
"""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import CPU, to_array, to_floats
from usreg.compute.grids import blur, interpolate
from usreg.simulation.artefacts import Artefacts
from usreg.simulation.tissue import Anatomy
from usreg.volume import Volume

SLAB_VOXELS = 200_000


@dataclass(frozen=True)
class Scanner:
    depth_mm: float = 120.0
    width_deg: float = 80.0
    thickness_deg: float = 72.0
    gain_db: float = 0.0
    dynamic_range_db: float = 52.0
    beam_deg: float = 1.0
    """The standard deviation of the beam's profile."""
    noise: float = 0.02
    near_mm: float = 4.0
    rays: tuple[int, int, int] = (56, 60, 128)
    """Rays across the thickness, rays across the width, and samples along each."""
    artefacts: Artefacts = field(default_factory=Artefacts)

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Scanner":
        low, high = (85, 62, 55, -5, 42, 0.7, 0.01), (150, 90, 88, 5, 62, 1.5, 0.05)
        return cls(*rng.uniform(low, high).tolist())

    def echoes(self, anatomy: Anatomy, probe_to_body: np.ndarray, seed: int, device: torch.device = CPU) -> Tensor:
        """Grey levels of 255 along the rays, in the shape of `rays`. The seed draws the speckle."""
        across, along, samples = self.rays
        step = self.depth_mm / samples
        spans = ((across, self.thickness_deg), (along, self.width_deg))
        y, x = np.meshgrid(*(np.tan(np.radians(((np.arange(n) + 0.5) / n - 0.5) * a)) for n, a in spans), indexing="ij")
        directions = torch.nn.functional.normalize(to_floats(np.stack([x, y, np.ones_like(x)], -1), device), dim=-1)
        depths = (torch.arange(samples, device=device) + 0.5) * step
        points = self.artefacts.true_places(directions[:, :, None] * depths[:, None], seed)
        points = rigid.apply(to_floats(probe_to_body, device), points.view(-1, 3)).view_as(points)
        tissue = anatomy.tissue(points)

        # A boundary met at a slant changes little from one sample to the next, and so reflects little.
        jump = tissue.impedance.log().diff(prepend=tissue.impedance[..., :1].log()).abs() / 2
        loss_db = (tissue.attenuation * step - 20 * torch.log10(1 - jump.clamp(max=0.9) ** 2)).cumsum(-1)
        reaching = 10 ** ((0.11 * depths - loss_db) / 20)  # the first term is the scanner's depth gain
        power = (tissue.scatter**2 + (45 * jump / step) ** 2) * reaching**2

        beam = [round(max(self.beam_deg * n / angle, 0.3), 1) for n, angle in spans] + [0.7]
        power = blur(power, beam) / blur(torch.ones_like(power), beam)
        power = self.artefacts.on_power(power, depths, np.radians(self.width_deg / along)) + self.noise**2
        generator = torch.Generator(device).manual_seed(seed)
        fresh = torch.randn(2, *self.rays, generator=generator, device=device)
        speckle = blur(self.artefacts.on_scatterers(fresh, points), [0.6, 0.6, 0.6]).square().sum(0)
        level_db = 10 * torch.log10(power * (speckle / speckle.mean() + 0.1)) + self.gain_db
        return 255 * (1 + (level_db - 15) / self.dynamic_range_db).clamp(0, 1) ** 1.7

    def convert(self, echoes: Tensor, points: Tensor) -> Tensor:
        """Scan conversion: the grey level at (..., 3) points of the probe's frame, and NaN outside the sector."""
        x, y, z = points.unbind(-1)
        depth = (x * x + y * y + z * z).sqrt()
        angles = (
            torch.atan2(x, z) / np.radians(self.width_deg / 2),
            torch.atan2(y, z) / np.radians(self.thickness_deg / 2),
        )
        where = torch.stack([2 * depth / self.depth_mm - 1, *angles])
        size = to_floats(np.array(echoes.shape[::-1])[:, None], echoes.device)
        grey = interpolate(echoes[None, None], torch.addcmul((size - 1) / 2, where.view(1, 3, -1), size / 2))
        return grey.view_as(depth).where((where.abs().amax(0) <= 1) & (depth >= self.near_mm), torch.nan)

    def scan(
        self, anatomy: Anatomy, probe_to_body: np.ndarray, size: int, seed: int, device: torch.device = CPU
    ) -> Volume:
        """A uint8 volume in the probe's frame, with `size` voxels on its longest side."""
        extent = self.depth_mm * np.array([*2 * np.sin(np.radians([self.width_deg, self.thickness_deg]) / 2), 1])
        spacing = extent.max() / size
        counts = np.maximum(np.round(extent / spacing), 1).astype(int)
        voxel_to_world = np.diag([spacing] * 3 + [1.0])
        voxel_to_world[:3, 3] = -(counts[0] - 1) * spacing / 2, -(counts[1] - 1) * spacing / 2, spacing / 2
        x, y, z = (
            to_floats(np.arange(n) * spacing + o, device) for n, o in zip(counts, voxel_to_world[:3, 3], strict=True)
        )
        echoes = self.echoes(anatomy, probe_to_body, seed, device)
        layers = z.split(max(SLAB_VOXELS // (len(x) * len(y)), 1))
        slabs = (torch.stack(torch.meshgrid(part, y, x, indexing="ij")[::-1], -1) for part in layers)
        voxels = torch.cat([self.convert(echoes, points).nan_to_num_(0).round_().byte() for points in slabs])
        return Volume(to_array(voxels), voxel_to_world)
