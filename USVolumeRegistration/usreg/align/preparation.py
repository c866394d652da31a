"""Preparing two scans for a search: side by side, and a reference only once."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from xxhash import xxh3_128_digest

from usreg.align import clutter
from usreg.align.network import WIDEST_SIGMA, DescriptorNetwork
from usreg.align.patches import Image
from usreg.align.pipeline import QUICK, Describer, Effort, Prepared
from usreg.compute.graphs import replayed
from usreg.compute.threads import side_by_side
from usreg.scan.bilateral_grid import SIGMA_DOMAIN_MM
from usreg.scan.working_grid import Layout, Scan
from usreg.volume import Volume


@dataclass(frozen=True)
class Preparer:
    network: DescriptorNetwork | None
    filter: str
    device: torch.device
    layout: Layout
    effort: Effort

    def both(self, fixed: Scan, moving: Scan) -> tuple[Prepared, Prepared]:
        return self._together(lambda: self._remembered(fixed), lambda: self._of_scan(moving))

    def without_clutter(self, fixed: Scan, moving: Scan) -> tuple[Prepared, Prepared, Image]:
        """Both less what they share in place, and then the moving and the fixed volume as they were scanned."""
        grids = torch.stack(self._together(lambda: self._grid(fixed), lambda: self._grid(moving)))
        one, other = clutter.without_clutter(grids)
        return *self._together(lambda: self._of_grid(one), lambda: self._of_grid(other)), Image.of(grids.flip(0), 1)

    def run[T](self, function: Callable[..., T], *arguments: object) -> T:
        """Only the quick attempt is replayed. The larger systems of equations go to a library that forbids capture."""
        return replayed(function, *arguments) if self.effort == QUICK else function(*arguments)

    def _together[T](self, one: Callable[[], T], other: Callable[[], T]) -> tuple[T, T]:
        return side_by_side(one, other, self.device)

    def _remembered(self, scan: Scan) -> Prepared:
        """A reference is known by its content, since the caller may read it again or write over its voxels."""
        sector = scan.sector.start.tobytes(), scan.sector.stop.tobytes(), scan.sector.rms_grey
        slot = _slot_for((self, sector, _content(scan.volume), scan.mask and _content(scan.mask)))
        if not slot:
            slot.append(self._of_scan(scan))
        return slot[0]

    def _of_scan(self, scan: Scan) -> Prepared:
        return self._of_grid(self._grid(scan))

    def _grid(self, scan: Scan) -> Tensor:
        return scan.grid(self.layout, self.device)

    def _of_grid(self, grid: Tensor) -> Prepared:
        voxel_mm = 2 * self.effort.network_shrink * self.layout.spacing_mm
        sigma = max(round(min(SIGMA_DOMAIN_MM / voxel_mm, WIDEST_SIGMA), 1), 0.1)
        network = self.network
        if network and network.quick and self.effort == QUICK:
            network = network.quick
        describer = None if network is None else Describer(network, self.filter, sigma)
        return self.run(Prepared.of, grid, describer, self.effort)


@lru_cache(maxsize=8)
def _slot_for(_key: Hashable) -> list[Prepared]:
    """Empty for a new key. It holds a megabyte or two, and nothing of the full-size volume."""
    return []


def _content(volume: Volume) -> Hashable:
    voxels = np.ascontiguousarray(volume.voxels)
    return voxels.shape, voxels.dtype, volume.voxel_to_world.tobytes(), xxh3_128_digest(voxels.data)
