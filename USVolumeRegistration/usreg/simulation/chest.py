"""A CT with its esophagus, and the views that a probe inside it can take."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from usreg.compute import rigid
from usreg.compute.backend import CPU, to_array, to_floats
from usreg.compute.grids import blur, lattice
from usreg.ct.esophagus import centre_line
from usreg.errors import InputError
from usreg.simulation import Pair
from usreg.simulation.ct_anatomy import Contracted, CTAnatomy
from usreg.simulation.heart import Heart
from usreg.simulation.planes import cut_plane, scan_plane
from usreg.simulation.poses import direction, motion
from usreg.simulation.scanner import Scanner
from usreg.simulation.tissue import Anatomy
from usreg.volume import Volume

OFF_LINE_MM = 6.0
TILT_2D_DEG, TILT_3D_DEG = 15.0, 50.0
SLICE_SHIFT_MM, SLICE_TURN_DEG = 10.0, 15.0


@dataclass(frozen=True)
class Chest:
    ct: Volume
    esophagus: np.ndarray
    """(n, 3) RAS points."""
    heart: np.ndarray
    """A RAS point in the middle of the heart."""
    scanned: CTAnatomy
    body: Anatomy
    """What the probe images: `scanned`, or a procedural heart with walls and valves that its CT may not show."""

    @classmethod
    def of(cls, ct: Volume, esophagus: np.ndarray, heart: np.ndarray | None = None) -> "Chest":
        """By default the heart lies 55 mm in front of the middle of the esophagus, and 15 mm to the left."""
        line = centre_line(esophagus).points
        heart = line[len(line) // 2] + (-15, 55, 0) if heart is None else heart
        anatomy = CTAnatomy(ct, heart)
        return cls(ct, esophagus, heart, anatomy, anatomy)

    @classmethod
    def procedural(cls, heart: Heart, left: float = 1.0, right: float = 1.0, spacing_mm: float = 1.6) -> "Chest":
        """`left` and `right` scale the contrast on each side of the heart: 1 is 350 HU, and 0 is none."""
        size, centre = round(190 / spacing_mm), np.array([-12, 8, 18.0])
        points = lattice((size,) * 3, spacing_mm, CPU) + to_floats(centre)
        units = torch.cat([heart.hounsfield(slab) for slab in points.split(8)])
        on_left = torch.sigmoid((points[..., 0] + 27) / 3)
        units -= (units - 45).clamp(0, 305) * (1 - right - (left - right) * on_left)
        units += 25 * torch.randn(units.shape, generator=torch.Generator().manual_seed(heart.seed))
        voxel_to_world = np.diag([spacing_mm] * 3 + [1.0])
        voxel_to_world[:3, 3] = centre - (size - 1) / 2 * spacing_mm
        ct = Volume(to_array((blur(units + 1000, 0.55) - 1000).round().short()), voxel_to_world)
        esophagus = np.array([[2, -45, -42], [-3, -15, -47], [-4, 15, -48], [0, 45, -50.0]])
        middle = np.array([-10, 8, 5.0])
        return cls(ct, esophagus, middle, CTAnatomy(ct, middle), heart)

    def at(self, phase: float, vigour: float = 1.0) -> "Chest":
        """The same CT, while the probe images the heart at a `phase` of its beat, as in `Heart.at`."""
        if isinstance(self.body, Heart):
            return replace(self, body=self.body.at(phase, vigour))
        return replace(self, body=Contracted(self.scanned, self.heart, Heart(0).at(phase, vigour).contraction))

    def probe(
        self, rng: np.random.Generator, flat: bool, off_line_mm: float = OFF_LINE_MM, turn_deg: float = 0
    ) -> np.ndarray:
        """A random probe_to_body that faces the heart. As an operator would, it passes over views without it.

        `turn_deg` is the multiplane angle: at 0 a 2D image lies across the esophagus.
        """
        line = centre_line(self.esophagus)
        level = np.flatnonzero(abs(((line.points - self.heart) * line.tangents).sum(1)) < 35)
        for _ in range(200 if len(level) else 0):
            at = rng.choice(level)
            apex = line.points[at] + direction(rng) * off_line_mm * rng.uniform() ** (1 / 3)
            across = np.cross(line.tangents[at], self.heart - apex)
            across /= np.linalg.norm(across)
            pose = np.eye(4)
            pose[:3] = np.c_[across, line.tangents[at], np.cross(across, line.tangents[at]), apex]
            tilt, spin = (TILT_2D_DEG, TILT_2D_DEG) if flat else (TILT_3D_DEG, 180)
            for axis, limit in ((1, 25), (0, tilt), (2, spin)):
                pose = pose @ motion(np.eye(3)[axis] * rng.uniform(-limit, limit), np.zeros(3))
            pose = pose @ motion(np.array([0, 0, turn_deg]), np.zeros(3))
            if self._shows_heart(pose):
                return pose
        raise InputError(f"{self.ct.name or 'ct'}: no point of the esophagus has a clear view of the heart")

    def view(self, probe_to_body: np.ndarray, scanner: Scanner, flat: bool, size: int, seed: int) -> Pair:
        """The ultrasound, in the probe's frame, as fixed; the CT as moving."""
        scan = scan_plane if flat else type(scanner).scan
        return Pair(scan(scanner, self.body, probe_to_body, size, seed), self.ct, np.linalg.inv(probe_to_body))

    def slice_pair(self, rng: np.random.Generator, scanner: Scanner, size: int = 256) -> Pair:
        """An ultrasound image and the CT slice in its plane, up to 10 mm along each axis and 15 degrees apart."""
        probe = self.probe(rng, flat=True, off_line_mm=SLICE_SHIFT_MM)
        x, z = rng.uniform(-SLICE_SHIFT_MM, SLICE_SHIFT_MM, 2)
        probe_to_slice = motion(np.array([0, rng.uniform(-SLICE_TURN_DEG, SLICE_TURN_DEG), 0]), np.array([x, 0, z]))
        slice_to_probe = np.linalg.inv(probe_to_slice)
        image = scan_plane(scanner, self.body, probe, size, int(rng.integers(2**31)))
        return Pair(image, cut_plane(self.scanned, probe @ slice_to_probe), slice_to_probe)

    def _shows_heart(self, probe_to_body: np.ndarray) -> bool:
        """Whether most of the middle of the sector reaches 50 mm before it meets air, and is not fat."""
        rays = lattice((1, 5, 5), 0.25, CPU).view(-1, 1, 3) + torch.tensor([0, 0, 1.0])
        points = torch.nn.functional.normalize(rays, dim=-1) * torch.arange(0, 50.0)[:, None]
        units = self.scanned.hounsfield(rigid.apply(to_floats(probe_to_body), points.view(-1, 3))).view(25, -1)
        return bool((units.amin(1) > -300).float().mean() > 0.6 and (units[:, 15:] > -20).float().mean() > 0.5)
