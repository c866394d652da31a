"""From two volumes on working grids to a pose and its signs.

Everything here has a fixed shape and stays on the device, so the host never waits for it.
A batch holds the fixed volume, then the moving one. A pose takes fixed grid points to moving grid points.
"""

from math import ceil
from typing import NamedTuple

import torch
from torch import Tensor

from usreg.align.clutter import band_measures
from usreg.align.deformation import deformation
from usreg.align.matching import CELL, Features, Matches, match
from usreg.align.network import DescriptorNetwork, network_input
from usreg.align.patches import Image, Patches, choose_patches, compare
from usreg.align.procrustes import agreement, robust_poses
from usreg.align.refinement import evidence, refine, similarity
from usreg.align.signs import image_signs
from usreg.compute import rigid
from usreg.compute.backend import fast_dtype
from usreg.compute.grids import along_axes, blur, lattice, resampler, sample
from usreg.scan.working_grid import COVERED, SECTOR_VOXELS

RADIUS = 32.0
"""Of a ball as large as a sector, in working voxels."""
TOLERANCE = 5.0
"""How far off a right match may be, in working voxels."""
PATCH_SIDE = 4


class Effort(NamedTuple):
    sector_voxels: int
    queries: int
    matches: int
    seeds: int
    candidates: int
    coarse_patches: int
    coarse_steps: int
    fine_patches: int
    fine_steps: int
    wide_patches: int = 0
    """A second, wider tiling sees other noise, so the mean of the two poses is better than either."""
    network_shrink: float = 1.0
    """The network's voxels are this many times as wide as usual. At 1.5 it takes a third of the time."""

    @property
    def scale(self) -> float:
        """How many times as fine as the usual one its grid is."""
        return round((self.sector_voxels / SECTOR_VOXELS) ** (1 / 3), 2)


QUICK = Effort(
    SECTOR_VOXELS, queries=128, matches=128, seeds=48, candidates=3, network_shrink=1.5,
    coarse_patches=48, coarse_steps=3, fine_patches=96, fine_steps=3,
)  # fmt: skip
POLISH = Effort(
    170_000, queries=0, matches=0, seeds=0, candidates=0,
    coarse_patches=48, coarse_steps=1, fine_patches=400, fine_steps=4, wide_patches=160,
)  # fmt: skip
"""For a pose that the quick attempt has found, but only loosely: no network, and the thorough attempt's grid."""
THOROUGH = Effort(
    170_000, queries=1400, matches=1200, seeds=600, candidates=16,
    coarse_patches=160, coarse_steps=6, fine_patches=400, fine_steps=7, wide_patches=160,
)  # fmt: skip


class Describer(NamedTuple):
    """The network and the filter before it. `sigma` is the bilateral filter's, in the network's voxels."""

    network: DescriptorNetwork
    filter: str
    sigma: float

    def __call__(self, grey: Tensor, inside: Tensor) -> Features:
        channels = network_input(grey, inside, self.filter, self.sigma)
        descriptors, salience = self.network(channels.to(self.network.head.conv.weight.dtype))
        inside = cells_inside(inside)
        return Features(descriptors * inside.flatten(1)[..., None], salience.view_as(inside).where(inside, -100.0))


class Fine(NamedTuple):
    """Volumes at the working grid's own size, ready for the last refinement."""

    others: Image
    """The volumes in reverse order, so that each one's patches meet the other volume."""
    patches: Patches
    inside: Tensor
    """(B, D, H, W) at every CELL-th voxel: 1 in the sector, else 0."""

    @classmethod
    def of(cls, grids: Tensor, patches: int) -> "Fine":
        """From the (B, 2, D, H, W) of `Scan.grid`."""
        image = Image.of(grids, 1)
        return cls(Image(image.grey.flip(0), 1), choose_patches(image, PATCH_SIDE, patches), cells_of(grids))

    def take(self, items: Tensor) -> "Fine":
        others = Image(self.others.grey[len(self.inside) - 1 - items.flip(0)], 1)
        return Fine(others, self.patches.take(items), self.inside[items])

    def join(self, other: "Fine") -> "Fine":
        others = Image(torch.cat([other.others.grey, self.others.grey]), 1)
        patches = Patches(*map(torch.cat, zip(self.patches, other.patches, strict=True)))
        return Fine(others, patches, torch.cat([self.inside, other.inside]))


def cells_of(grids: Tensor) -> Tensor:
    """`Fine.inside`. The rim, which was eroded, counts towards overlap."""
    return (grids[:, 1, 1::CELL, 1::CELL, 1::CELL] > 0.25).float()


def cells_inside(inside: Tensor) -> Tensor:
    """A mask at the network's input size -> at its output size."""
    return blur(inside.float(), 0.5, step=2) > 0.5


class Prepared(NamedTuple):
    """All that the search needs of one volume, and that does not depend on the other."""

    fine: Fine
    coarse: Image
    features: Features | None

    @classmethod
    def of(cls, grid: Tensor, describer: Describer | None, effort: Effort) -> "Prepared":
        """From the (2, D, H, W) of `Scan.grid`."""
        halved, features = blur(grid[None].to(fast_dtype(grid.device)), 0.8, step=2).float(), None
        if describer is not None:
            grey, coverage = _shrunk(halved, effort.network_shrink).unbind(1)
            features = describer(grey / coverage.clamp(min=0.1), coverage > COVERED)
        return cls(Fine.of(grid[None], effort.fine_patches), Image.of(halved, 2), features)


def _shrunk(grids: Tensor, factor: float) -> Tensor:
    """With voxels `factor` times as wide, about the same centre. The network needs sides that are multiples of 4."""
    if factor == 1:
        return grids
    sides = [(n, 4 * max(ceil(n / factor / 4 - 0.3), 2)) for n in grids.shape[2:]]
    return along_axes(grids, [resampler(n, count, factor, 0.45, grids.device) for n, count in sides])


def search(
    fixed: Prepared, moving: Prepared, starts: Tensor, effort: Effort, as_scanned: Image | None = None
) -> tuple[Tensor, dict[str, Tensor]]:
    """The best pose among the (K, 4, 4) `starts` and the network's proposals, if there is a network.

    `similarity_before` is that at the first start. If clutter was taken out, it is measured in `as_scanned`.
    """
    candidates, matches = starts, None
    if fixed.features is not None and moving.features is not None:
        features = Features(*map(torch.cat, zip(fixed.features, moving.features, strict=True)))
        matches = Matches(*(effort.network_shrink * side for side in match(features, effort.queries, effort.matches)))
        tolerance = 0.8 * TOLERANCE * effort.network_shrink
        candidates = torch.cat([robust_poses(*matches, tolerance, effort.seeds, effort.candidates, RADIUS), starts])

    patches = choose_patches(fixed.coarse, 3, effort.coarse_patches)
    candidates, comparison = refine(patches, moving.coarse, candidates, effort.coarse_steps)
    scores = evidence(comparison)
    best = scores.argmax(0, keepdim=True)
    places = rigid.embed(candidates, RADIUS)
    rival = (places - places[best]).norm(dim=1) > TOLERANCE

    fine = fixed.fine.join(moving.fine)
    pose, signs = finish(fine, candidates[best][0], effort, as_scanned)
    signs["lead"] = 1 - (scores.clamp(min=0) * rival).amax() / scores.amax().clamp(min=1)
    before = compare(fine.patches.without_twist(), fine.others, _both_ways(starts[0]))
    signs["similarity_before"] = similarity(before).mean()
    if matches is not None:
        signs["inliers"] = agreement(pose[None], *matches, TOLERANCE).sum()
    return pose, signs


def finish(
    fine: Fine, pose: Tensor, effort: Effort, as_scanned: Image | None = None
) -> tuple[Tensor, dict[str, Tensor]]:
    """Refine a pose that is nearly right, and take every measurement of its fit."""
    pose, signs = settle(fine, pose, effort.fine_steps, effort.scale)
    if effort.wide_patches:
        wide = choose_patches(Image(fine.others.grey.flip(0), 1), 6, effort.wide_patches)
        pose = _midway(pose, rigid.invert(_midway(*refine(wide, fine.others, _both_ways(pose), 3)[0])))
    return pose, signs | band_measures(as_scanned or fine.others, pose, effort.scale)


def settle(fine: Fine, pose: Tensor, steps: int, scale: float = 1.0) -> tuple[Tensor, dict[str, Tensor]]:
    """Refine fixed against moving and moving against fixed. The pose returned lies midway between the two."""
    poses, before = refine(fine.patches, fine.others, _both_ways(pose), 1)
    last_compared = refine(fine.patches, fine.others, poses, steps - 2)[0] if steps > 2 else poses
    poses, comparison = refine(fine.patches, fine.others, last_compared, 1)
    pose = _midway(*poses)

    cells = lattice(fine.inside.shape[1:], CELL, pose.device).view(1, -1, 3)
    inside = fine.inside.flatten(1)
    in_moving = sample(fine.inside[1:, None], rigid.apply(pose, cells), CELL, "nearest").flatten()
    signs = image_signs(fine.patches, comparison, poses, cells, inside)
    signs["deformation"] = deformation(fine.patches, fine.others, last_compared, comparison, min(steps, 3), scale)
    signs["similarity_before"] = similarity(before).mean()
    signs["overlap"] = (in_moving @ inside[0] / inside.sum(1).amin().clamp(min=1)).clamp(max=1)
    return pose, signs


def settle_near(
    fine: Fine, pose: Tensor, steps: int, as_scanned: Image | None = None
) -> tuple[Tensor, dict[str, Tensor]]:
    """`finish` on the usual grid, in `steps` steps."""
    return finish(fine, pose, QUICK._replace(fine_steps=steps), as_scanned)


def _midway(forward: Tensor, backward: Tensor) -> Tensor:
    """The pose between `forward` and the inverse of `backward`, which is near it."""
    loop = backward @ forward
    turn = rigid.cross_matrix(rigid.identity(3, loop.device)).flatten(1) @ loop[:3, :3].flatten() / 2
    return forward @ rigid.from_twist(torch.cat([turn, loop[:3, 3]]) / -2)


def _both_ways(pose: Tensor) -> Tensor:
    return torch.stack([pose, rigid.invert(pose)])
