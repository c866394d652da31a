"""From the affine map of each patch to one rigid motion."""

import numpy as np
import torch
from torch import Tensor

from usreg.align.procrustes import procrustes
from usreg.compute import rigid
from usreg.compute.backend import CPU, to_array, to_floats
from usreg.compute.grids import lattice
from usreg.papers.thesis.network import AffineNetwork
from usreg.papers.thesis.patches import cut, place_patches
from usreg.papers.thesis.scans import Filtered, PatchSize

VOXELS_AT_ONCE = 2**23
PATCHES_IN_A_PASS = 12
ZOOM = 0.75
"""Of the patches of a repeated pass. More of a smaller patch lies inside the sector, and it shows finer detail."""


def align(network: AffineNetwork, fixed: Filtered, moving: Filtered, size: PatchSize) -> np.ndarray:
    """moving_to_fixed, 4x4 in RAS mm.

    The network finds only a part of a motion, so several passes come nearer than one. Each looks at a few patches,
    turned another way, so that its mistakes are not those of the pass before.
    """
    patches, found = place_patches(fixed, moving, size), np.eye(4)
    if size.passes == 1:
        return _one_pass(network, fixed, moving, patches, found, size.side)
    rng = np.random.default_rng(0)
    for _ in range(int(size.passes)):
        some = rng.permutation(patches)[:PATCHES_IN_A_PASS]
        some[:, :3, :3] = some[:, :3, :3] @ np.linalg.qr(rng.normal(size=(len(some), 3, 3)))[0] * ZOOM
        found = _one_pass(network, fixed, moving, some, found, size.side)
    return found


def _one_pass(
    network: AffineNetwork, fixed: Filtered, moving: Filtered, patches: np.ndarray, so_far: np.ndarray, side: int
) -> np.ndarray:
    affines = []
    for some in np.array_split(patches, min(-(-len(patches) * side**3 // VOXELS_AT_ONCE), len(patches))):
        pairs = cut(fixed, moving, some, np.linalg.inv(so_far) @ some, side)
        affines.append(network(pairs[:, :1], pairs[:, 1:2]))
    return rigid_motion(patches, torch.cat(affines).cpu()) @ so_far


def rigid_motion(patches: np.ndarray, affines: Tensor) -> np.ndarray:
    """(n, 4, 4) patches and the network's (n, 3, 4) for them -> moving_to_fixed.

    A patch gives eight point pairs, whose spread is that of its voxels, so its own rotation counts as well.
    """
    points = lattice((2, 2, 2), 2 / 3**0.5, CPU).view(8, 3)
    to_world = np.eye(4)
    to_world[:3, 3] = patches[:, :3, 3].mean(0)  # far from the origin, float32 would lose the covariance
    to_centred = to_floats(np.linalg.inv(to_world) @ patches)
    fixed, moving = (rigid.apply(to_centred, p).view(-1, 3) for p in (points, rigid.apply(affines, points)))
    return to_world @ to_array(procrustes(moving, fixed, torch.ones(1, len(fixed)))[0]) @ np.linalg.inv(to_world)
