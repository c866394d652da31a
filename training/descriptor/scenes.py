"""Scenes to take training views of: cubes of grey levels, each seen twice, NaN where nothing was seen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from usreg.compute import rigid
from usreg.compute.backend import to_floats
from usreg.compute.grids import blur, lattice, sample
from usreg.simulation import Heart, Scanner
from usreg.simulation.artefacts import Artefacts
from usreg.simulation.deformation import Bent
from usreg.simulation.poses import behind_left_atrium, direction, motion, probe_move

SIDE = 64
SECTOR_VOXELS = 40_000
"""A whole sector's size in a scene: about 1.3 times finer than the network sees it."""


class Source(NamedTuple):
    """A real volume on an isotropic grid: ultrasound with NaN outside its sector, or a CT in Hounsfield units."""

    voxels: Tensor
    spacing_mm: float
    is_ct: bool


class Scenes(NamedTuple):
    grey: Tensor
    """(N, 2, SIDE, SIDE, SIDE) float16."""
    spacing_mm: Tensor
    has_sector: Tensor

    def smooth(self, sigma: float) -> None:
        """In place, for views with wider voxels."""
        for looks in self.grey:
            seen = blur(looks.isfinite().float(), sigma)
            looks.copy_((blur(looks.nan_to_num(0).float(), sigma) / seen).where(looks.isfinite(), torch.nan))


def make_scenes(
    count: int, sources: Sequence[Source], simulated_share: float, seed: int, device: torch.device
) -> Scenes:
    rng = np.random.default_rng([seed, 3])
    sources = [source._replace(voxels=source.voxels.to(device).float()) for source in sources]
    grey = torch.empty(count, 2, SIDE, SIDE, SIDE, dtype=torch.float16, device=device)
    spacings = []
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        for index in range(count):
            if sources and rng.random() >= simulated_share:
                scene, spacing = _real(sources[rng.integers(len(sources))], rng, device)
            else:
                scene, spacing = (_scanned_heart, _drawn_heart, _shapes)[rng.choice(3, p=(0.4, 0.2, 0.4))](rng, device)
            grey[index] = scene * (90 / scene.square().nanmean().sqrt().clamp(min=1e-3))
            spacings.append(spacing)
    return Scenes(grey, to_floats(np.array(spacings), device), grey[:, 0, ::4, ::4, ::4].isnan().flatten(1).any(1))


def _field(sigma: float, device: torch.device) -> Tensor:
    """Smooth noise of unit variance."""
    sigma = round(sigma * 2) / 2
    spread = blur(torch.ones((SIDE,) * 3, device=device), sigma).sqrt()
    field = blur(torch.randn((SIDE,) * 3, device=device), sigma) / spread
    return (field - field.mean()) / field.std()


def _points(spacing: float, device: torch.device) -> Tensor:
    return lattice((SIDE,) * 3, 1, device).view(-1, 3) * spacing


def _scanned_heart(rng: np.random.Generator, device: torch.device) -> tuple[Tensor, float]:
    """Two scans from different probe poses, so that reflections, shadows and clutter differ, as may the phase."""
    heart, phase, first = Heart(int(rng.integers(10**6, 10**9))), rng.random(), behind_left_atrium(rng)
    depth = rng.uniform(65, 150)
    spacing = depth * (0.52 / SECTOR_VOXELS) ** (1 / 3)
    to_heart = first @ motion(np.zeros(3), np.array([0, 0, 0.58 * depth]))
    looks, artefacts = [], Artefacts.random(rng, rng.uniform(0, 1.5))
    for pose in (first, first @ probe_move(rng, rng.uniform(0, 50), rng.uniform(0, 0.3 * depth))):
        scanner = Scanner.random(rng)
        scanner = replace(scanner, depth_mm=depth * rng.uniform(0.9, 1.1), rays=(48, 48, 96), artefacts=artefacts)
        body = Bent(heart.at(phase + rng.normal(0, 0.025)), rng.uniform(0, 0.008 * depth), int(rng.integers(2**31)))
        echoes = scanner.echoes(body, pose, int(rng.integers(2**31)), device)
        echoes = blur(echoes, (0.5, 0.5, 1.0)) / blur(torch.ones_like(echoes), (0.5, 0.5, 1.0))
        looks.append(
            scanner.convert(
                echoes, rigid.apply(to_floats(np.linalg.inv(pose) @ to_heart, device), _points(spacing, device))
            )
        )
    return torch.stack(looks).view(2, SIDE, SIDE, SIDE), spacing


def _drawn_heart(rng: np.random.Generator, device: torch.device) -> tuple[Tensor, float]:
    spacing = rng.uniform(1.3, 3.0)
    heart = Heart(int(rng.integers(10**6, 10**9))).at(rng.random())
    tissue = heart.tissue(_points(spacing, device) + to_floats(rng.normal((-10, 5, 5), 12), device))
    grey = blur(tissue.scatter.view((SIDE,) * 3), 0.6) ** rng.uniform(0.5, 1.1) + rng.uniform(0, 0.4)
    return _weathered(grey, rng), spacing


def _shapes(rng: np.random.Generator, device: torch.device) -> tuple[Tensor, float]:
    """Cavities, sheets, strands and specks. They keep the network from learning one heart by heart."""
    grey = torch.full((SIDE,) * 3, rng.uniform(0.1, 0.5), device=device)
    for _ in range(rng.integers(2, 5)):
        sigma = rng.uniform(3, 9)
        distance = (_field(sigma, device) - rng.normal(0, 0.5)) * sigma * 1.4 + _field(2, device) * rng.uniform(0, 0.7)
        kind = rng.random()
        if kind < 0.3:
            layer = torch.sigmoid(distance / rng.uniform(0.4, 1.5)) * 0.6
        else:
            squared = distance**2 + (kind > 0.8) * (_field(sigma, device) * sigma) ** 2
            layer = torch.exp(-squared / rng.uniform(0.8, 3.0) ** 2)
        grey = grey + layer * rng.uniform(0.3, 1.2) * torch.sigmoid(
            2 * _field(rng.uniform(4, 9), device) + rng.normal(0.3, 1)
        )
    return _weathered(grey, rng), 2.5


def _real(source: Source, rng: np.random.Generator, device: torch.device) -> tuple[Tensor, float]:
    """A turned, stretched, bent and perhaps mirrored part of a real volume."""
    if source.is_ct:
        spacing = rng.uniform(1.4, 2.8)
    else:
        whole = (float(source.voxels.isfinite().sum()) / SECTOR_VOXELS) ** (1 / 3)
        spacing = source.spacing_mm * whole * rng.uniform(0.65, 1.1)
    axes = (
        motion(direction(rng) * rng.uniform(0, 180), np.zeros(3))[:3, :3]
        * rng.uniform(0.85, 1.15, 3)
        * rng.choice((-1, 1))
    )
    bend = torch.stack([_field(8, device) for _ in range(3)], -1).view(-1, 3)
    points = (_points(1, device) + bend + to_floats(rng.normal(0, 4, 3), device)) @ to_floats(axes, device)
    voxels = torch.nn.functional.pad(source.voxels, (1,) * 6, value=-1000 if source.is_ct else torch.nan)
    grey = sample(voxels[None, None], points[None] * (spacing / source.spacing_mm), beyond="border").view((SIDE,) * 3)
    if not source.is_ct:
        # Both views come from one volume, so its outline would be a landmark, and easier to learn than faint anatomy.
        seen = (2 * blur(grey.isfinite().float(), 1.5) - 1).clamp(min=0)
        return torch.lerp(grey.nanmedian(), grey.nan_to_num(0), seen), spacing
    units = grey.clamp(-300, 500) / 100
    tones = sum(rng.normal() * torch.sigmoid((units - rng.uniform(-2, 3)) * 3) for _ in range(3)) + 0.1 * units
    edges = torch.stack(torch.gradient(blur(torch.tanh(units / 2), 0.5))).norm(dim=0)
    return _weathered((tones - tones.min()) / tones.std() / 4 + edges * rng.uniform(0, 3) + 0.1, rng), spacing


def _weathered(grey: Tensor, rng: np.random.Generator) -> Tensor:
    """Add fine texture, and sometimes let the structure fade to an even haze away from the middle."""
    grey = grey * torch.exp(_field(rng.uniform(0.8, 2), grey.device) * rng.uniform(0, 0.15))
    if rng.random() < 0.4:
        radius = lattice(grey.shape, 1, grey.device).norm(dim=-1) + 3 * _field(8, grey.device)
        grey = torch.lerp(
            grey.median() * rng.uniform(0.5, 1), grey, torch.sigmoid((rng.uniform(18, 28) - radius) / 1.5)
        )
    return grey
