"""Where the probe was, from the outline of the sector alone.

The probe's frame is in mm, with the apex at the origin and the beam along z. A 2D image lies in its xz plane.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_array, to_tensor
from usreg.compute.settings import plain_torch
from usreg.compute.threads import half_the_cores
from usreg.errors import InputError
from usreg.scan.regrid import Grid
from usreg.scan.sector import erode, fill_sector
from usreg.volume import Volume

OUTLINE_POINTS = 600
TRIALS, FINALISTS = 150, 10
ON_SIDE = 0.12
"""The sine of the largest angle between the outline and a ray that still runs along it."""
FARTHEST_APEX_MM = 45.0
RIM = np.radians(1.5)


@dataclass(frozen=True)
class Probe:
    to_world: np.ndarray
    """4x4, rigid."""
    half_width: float
    half_thickness: float
    """Radians from the beam to the outermost ray, along x and y. The thickness of a 2D image is 0."""
    near_mm: float
    far_mm: float
    tissue: np.ndarray
    """(n, 3) points of the probe's frame, spread over the sector."""
    outline: Grid
    """1 inside the sector, and 0 outside it."""

    @property
    def flat(self) -> bool:
        return self.half_thickness == 0


@plain_torch()
@half_the_cores()
def find_probe(volume: Volume) -> Probe:
    """`volume` is 0 outside its sector. If it is 2D, k is its thin axis and at right angles to the others."""
    flat = len(volume.voxels) == 1
    stride = np.maximum(np.array(volume.voxels.shape) // (100 if flat else 48), 1)
    inside = fill_sector(to_tensor(volume.voxels[:: stride[0], :: stride[1], :: stride[2]] > 0))
    to_world = volume.voxel_to_world @ np.diag([*stride[::-1], 1])
    centred = to_world.copy()
    centred[:, 3] = to_world @ [*(np.array(inside.shape[::-1]) - 1) / 2, 1]
    outline = Grid(inside[None].float(), centred)

    def world(indices: np.ndarray) -> np.ndarray:
        return indices[:, ::-1] @ to_world[:3, :3].T + to_world[:3, 3]

    rim, points = (
        to_array((inside & ~erode(inside)).nonzero()),
        world(_thinned(to_array(inside.nonzero()), 1500 if flat else 4000)),
    )
    apex = None
    if len(rim) > 20:
        rim = _thinned(rim, OUTLINE_POINTS // (2 if flat else 1))
        voxel_mm = np.linalg.norm(to_world[:3, :3], axis=0)[: 2 if flat else 3].max()
        soft = np.pad(to_array(outline.smoothed(1.6 * voxel_mm).values[0]), 1, "edge")
        slopes = [soft[*(rim + 1 - step).T] - soft[*(rim + 1 + step).T] for step in np.eye(3, dtype=int)[::-1]]
        normals = _unit(np.stack(slopes, 1) @ np.linalg.inv(to_world[:3, :3]))
        apex = _apex(world(rim) + normals * voxel_mm / 2, normals, points, 2 if flat else 3)
    if apex is None:
        raise InputError(f"{volume.name}: no sector found; the image must be 0 outside a fan, a pyramid or a cone")

    depths = np.linalg.norm(points - apex, axis=1)
    rays = _unit(points - apex)[depths > np.quantile(depths, 0.1)]
    axes, half_width, half_thickness = _axes(rays, _unit(to_world[:3, 2]) if flat else None)
    frame = np.eye(4)
    frame[:3] = np.c_[axes, apex]
    near = max(np.linalg.norm(world(rim) - apex, axis=1).min(), 4) + 2
    tissue = _thinned((points - apex) @ axes, 500)
    return Probe(
        frame, half_width - RIM, 0 if flat else half_thickness - RIM, near, depths.max() - 1.5, tissue, outline
    )


def ray_directions(across: Tensor, along: Tensor) -> Tensor:
    """(T,) and (W,) angles from the beam, towards y and x -> (T, W, 3) unit vectors."""
    y, x = torch.meshgrid(across, along, indexing="ij")
    return torch.stack([x.sin() * y.cos(), y.sin(), x.cos() * y.cos()], -1)


def _apex(outline: np.ndarray, outward: np.ndarray, sector: np.ndarray, dimensions: int) -> np.ndarray | None:
    """The point on most of the outline's tangent planes. The sector's sides pass through it, as do shadows' edges.

    This is in torch because numpy's threads, once a large product has woken them, slow torch's for a tenth of a second.
    """
    centre = sector.mean(0)
    rim, normals, points = map(to_tensor, (outline - centre, outward, _thinned(sector, 300) - centre))
    offsets = (normals * rim).sum(1)
    on_hull = (normals @ rim.T).amax(1) - offsets < 0.08 * np.ptp(outline, axis=0).max()
    if on_hull.sum() < 20:
        return None
    rim, normals, offsets = rim[on_hull], normals[on_hull], offsets[on_hull]
    products, pulls = (normals[:, :, None] * normals[:, None]).flatten(1), normals * offsets[:, None]

    def meet(weights: Tensor) -> Tensor:
        return torch.linalg.solve((weights @ products).view(-1, 3, 3) + 1e-5 * torch.eye(3), weights @ pulls)

    def squared_distances(first: Tensor, second: Tensor) -> Tensor:
        return torch.addmm(second.square().sum(1), first, second.T, alpha=-2).add_(first.square().sum(1, keepdim=True))

    def on_side(apexes: Tensor) -> Tensor:
        misses = (apexes @ normals.T).sub_(offsets).square_().div_(squared_distances(apexes, rim).add_(100))
        return misses.mul_(-1 / ON_SIDE**2).add_(1).clamp_(min=0)

    drawn = to_tensor(np.random.default_rng(0).integers(len(rim), size=(TRIALS * (dimensions - 1) // 2, dimensions)))
    apexes = meet(on_side(meet(rim.new_zeros(len(drawn), len(rim)).scatter_(1, drawn, 1))))

    def votes_for(apexes: Tensor) -> Tensor:
        ahead = (apexes.square().sum(1, keepdim=True) > apexes @ points.T).double().mean(1) > 0.99
        near = squared_distances(apexes, points).amin(1) < FARTHEST_APEX_MM**2
        weights = on_side(apexes) * (ahead & near)[:, None]
        # Both sides must vote: any point along one straight side has all of that side's votes.
        spread = torch.linalg.eigvalsh((weights @ products).view(-1, 3, 3))[:, -dimensions:]
        return weights.sum(1) * (spread[:, 0] > 0.02 * spread[:, -1]) * spread[:, 0].clamp(min=0) ** 0.25

    # Before it has settled, the apex of a pyramid can have fewer votes than a corner of its base.
    apexes = apexes[votes_for(apexes).topk(FINALISTS).indices]
    for _ in range(4):
        apexes = meet(on_side(apexes))
    votes = votes_for(apexes)
    if votes.max() < 0.03 * len(rim):
        return None
    return to_array(apexes[votes.argmax()]) + centre


def _axes(rays: np.ndarray, normal: np.ndarray | None) -> tuple[np.ndarray, float, float]:
    """The probe's axes as columns, turned so that its angles enclose the rays most tightly, and those half angles."""
    beam = _unit(rays.mean(0))
    if normal is None:
        first = _unit(np.cross(beam, np.eye(3)[abs(beam).argmin()]))
        spins = np.radians(np.arange(0, 90, 5))[:, None]
        sides = np.cos(spins) * first + np.sin(spins) * np.cross(beam, first)
        normal = sides[(np.ptp(rays @ sides.T, axis=0) * np.ptp(rays @ np.cross(sides, beam).T, axis=0)).argmin()]
    for _ in range(2):
        normal = _unit(normal - beam * (normal @ beam))
        axes = np.c_[np.cross(normal, beam), normal, beam]
        x, y, z = (rays @ axes).T
        angles = np.stack([np.arctan2(x, z), np.arcsin(y.clip(-1, 1))])
        beam = _unit(axes @ [*np.tan((angles.max(1) + angles.min(1)) / 2), 1])
    half_width, half_thickness = np.maximum(np.ptp(angles, axis=1) / 2, 2 * RIM).tolist()
    return axes, half_width, half_thickness


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def _thinned(rows: np.ndarray, count: int) -> np.ndarray:
    return rows if len(rows) <= count else rows[np.random.default_rng(0).integers(len(rows), size=count)]
