"""Aligned planes of ultrasound and CT, slow to simulate, and the fresh pairs that are quick to cut from them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from usreg.papers import dahman
from usreg.scan.regrid import Grid
from usreg.simulation import Scanner
from usreg.simulation.chest import SLICE_SHIFT_MM, SLICE_TURN_DEG, Chest
from usreg.simulation.ct_anatomy import Look
from usreg.simulation.planes import cut_plane, scan_plane

WIDTH_MM = 1.75 * dahman.FIELD_MM
"""Of a plane: enough that no motion brings its edge into view, which would give the motion away."""
PIXELS = 2.5
"""Across a plane, for each pixel across the network's input."""
MIDDLE_MM = dahman.FIELD_MM / 2 - dahman.ABOVE_APEX_MM
LIMITS = (SLICE_SHIFT_MM, SLICE_SHIFT_MM, SLICE_TURN_DEG)
"""Of the paper's motions."""


def scan_planes(chest: Chest, rng: np.random.Generator, count: int, side: int) -> Tensor:
    """(count, 2, H, W) float16: grey levels and Hounsfield units in the probe's frame, for an input of `side`."""
    points, planes = dahman.field(round(PIXELS * side), WIDTH_MM), []
    for _ in range(count):
        chest.scanned.look = Look.random(rng)
        probe = chest.probe(rng, flat=True, off_line_mm=SLICE_SHIFT_MM)
        us = scan_plane(Scanner.random(rng), chest.body, probe, max(side, 128), int(rng.integers(2**31)))
        ct = cut_plane(chest.scanned, probe, 256, 1.25)
        planes.append(torch.stack([dahman.Plane.of(image, np.eye(4), side).at(points) for image in (us, ct)]).half())
    return torch.stack(planes)


def as_planes(plane: Tensor, motion: np.ndarray) -> tuple[dahman.Plane, dahman.Plane]:
    """One of `scan_planes` as the engine takes it, with the CT placed so that `motion` is the right answer."""
    to_probe = np.eye(4)
    to_probe[:3, :3] = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) * WIDTH_MM / plane.shape[-1]
    to_probe[2, 3] = MIDDLE_MM
    us, ct = (Grid(image[None, None].float().cpu(), to_probe) for image in plane)
    return dahman.Plane(us, np.eye(4)), dahman.Plane(ct, np.linalg.inv(dahman.to_motion(motion)))


def pixels(side: int, device: torch.device) -> Tensor:
    """(side, side): the places of the network's field, as complex numbers: mm across the beam, and i times along it."""
    x, _, z = dahman.field(side).to(device).unbind(-1)
    return torch.complex(x, z)


def moved(points: Tensor, motions: Tensor, back: bool = False) -> Tensor:
    """Complex (H, W) or (B, H, W) points under (B, 3) motions, or under their inverses -> (B, H, W)."""
    x, z, degrees = motions.T[..., None, None]
    turn, shift = (-1j * degrees.deg2rad()).exp(), torch.complex(x, z)
    return (points - shift) / turn if back else points * turn + shift


def cut_pairs(planes: Tensor, motions: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Grey levels and Hounsfield units, each (B, side, side), of a newly deformed body whose CT is `motions` away."""
    points = pixels(side, planes.device).expand(len(planes), -1, -1)
    where = _deformed(torch.stack([points, moved(points, motions, back=True)], 1))
    grid = torch.view_as_real((where - 1j * MIDDLE_MM) / (WIDTH_MM / 2)).flatten(0, 1)
    images = grid_sample(planes.float().flatten(0, 1)[:, None], grid, padding_mode="border", align_corners=False)
    grey, units = images.view(-1, 2, side, side).unbind(1)
    return grey, units


def another_look(grey: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
    """As from another scanner, with its own compression, gain and noise; and a CT with more or less contrast."""

    def normal(*shape: int) -> Tensor:
        return torch.randn(len(grey), *shape or (1, 1), device=grey.device)

    def smooth(height: int, width: int) -> Tensor:
        return interpolate(normal(1, height, width), grey.shape[1:], mode="bilinear", align_corners=True)[:, 0]

    grey = (grey.clamp(min=0) / 100) ** (0.3 * normal()).exp()
    grey = grey * (0.25 * smooth(5, 1) + 0.12 * smooth(4, 4) + 0.1 * normal() * normal(*grey.shape[1:])).exp()
    enhanced = (units - 60).clamp(min=0)
    return grey, units + enhanced * (0.3 * normal()).expm1() + 12 * normal() + 10 * normal() * normal(*grey.shape[1:])


def _deformed(points: Tensor) -> Tensor:
    """Complex (B, 2, H, W): both images of a pair are mirrored or not, turned, zoomed, sheared and bent alike."""

    def normal(count: int = 1) -> Tensor:
        return torch.randn(count, len(points), 1, 1, 1, dtype=points.dtype, device=points.device)

    bent = points
    for wave, sway, phase in zip(normal(4) / 22, normal(4) * 2, normal(4).angle(), strict=True):
        bent = bent + sway * (torch.sin((points * wave).real + phase) - phase.sin())  # the apex stays
    bent = bent * (0.12 * normal()[0]).exp() + 0.06 * normal()[0] * bent.conj() + 0.7 * normal()[0]
    return bent.where(normal()[0].real > 0, -bent.conj())
