"""A second look at real anatomy: the tissue moves, while the sector, speckle and gain stay with the probe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import CPU, to_array, to_floats
from usreg.compute.grids import blur, lattice, sample
from usreg.scan.sector import fill_sector
from usreg.simulation.heart import distance_to_segment
from usreg.simulation.poses import direction
from usreg.volume import Volume


@dataclass(frozen=True)
class Specimen:
    """One real volume, in mm from the centre of its array."""

    tissue: Tensor
    sector: Tensor
    spacing: np.ndarray

    @property
    def extent(self) -> np.ndarray:
        return self.spacing * self.tissue.shape[::-1]

    @property
    def centre(self) -> np.ndarray:
        return to_array(lattice(self.sector.shape, 1, CPU)[self.sector > 0].mean(0)) * self.spacing

    def look(
        self,
        probe_to_tissue: np.ndarray,
        size: int,
        rng: np.random.Generator,
        artefacts: bool = False,
        narrow: float = 1,
    ) -> Volume:
        """`size` voxels on the longest side. `narrow` below 1 shrinks the sector."""
        side = float(self.extent.max())
        shape = tuple(np.round(self.extent[::-1] * size / side).astype(int).tolist())
        points = lattice(shape, 1, CPU).view(1, -1, 3) * (side / size)
        spacing, centre = to_floats(self.spacing), to_floats(self.centre)
        moved = rigid.apply(to_floats(probe_to_tissue), points)
        grey = sample(self.tissue[None, None], moved / spacing, beyond="border")[0, 0].clamp(min=0)
        inside = sample(self.sector[None, None], ((points - centre) / narrow + centre) / spacing)[0, 0] > 0.5

        generator = torch.Generator().manual_seed(int(rng.integers(2**31)))
        grain = blur(torch.randn(shape, generator=generator), max(0.5, size / 200)).flatten()
        slope = points[0] @ to_floats(direction(rng) * 0.6 / side)
        grey = 255 * (grey / 255) ** rng.uniform(0.8, 1.25) * (slope + 1) * rng.uniform(0.8, 1.1)
        grey += grain / grain.std() * (grey / 4 + 4)
        if artefacts:

            def rod(radius: float, behind: float) -> Tensor:
                through, along = self.centre + rng.uniform(-0.12, 0.12, 3) * side, direction(rng) * side
                ends = (to_floats(end[:, None]) for end in (through - behind * along, through + along))
                return torch.sigmoid(8 - 8 * distance_to_segment(points[0].T, *ends) / (radius * side))

            grey = torch.maximum(grey * (1 - 0.9 * rod(0.1, 0)), 255 * rod(0.015, 1))
        voxel_to_world = np.diag([side / size] * 3 + [1.0])
        voxel_to_world[:3, 3] = to_array(points[0, 0])
        return Volume(to_array((grey.clamp(0, 255) * inside).byte().view(shape)), voxel_to_world)


def specimens_of(frames: Sequence[Volume]) -> list[Specimen]:
    """Of frames in grey levels of 255. Towards the rim the tissue fades to an even grey, so that it is no landmark."""
    voxels = to_floats(np.stack([frame.voxels for frame in frames]))
    sector = fill_sector(voxels.amax(0) > 0).float()
    scale = max(sector.shape) / 64
    depth = (2.4 * blur(sector, 2.5 * scale) - 1.3).clamp(0, 1)
    tissues = [torch.lerp(grey[sector > 0].quantile(0.3), blur(grey, 0.6 * scale), depth) for grey in voxels]
    return [Specimen(tissue, sector, frames[0].spacing) for tissue in tissues]
