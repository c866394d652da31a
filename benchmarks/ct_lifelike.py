"""`usreg.locate` as a clinician would use it: a loop with artefacts, any view, and a CT of any field of view."""

import time
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

import usreg
from benchmarks.ct_cases import LOOP_FRAMES, WARP_MM
from benchmarks.ct_chests import OtherScanner
from benchmarks.pairs import generator
from usreg.compute.backend import CPU
from usreg.compute.grids import blur
from usreg.simulation import Heart, Pair
from usreg.simulation.artefacts import Artefacts
from usreg.simulation.chest import Chest
from usreg.simulation.ct_anatomy import Look
from usreg.simulation.poses import direction, motion
from usreg.simulation.tissue import Anatomy
from usreg.trust.ct import LIMIT_MM

UPRIGHT = motion(np.array([-90.0, 0, 0]), np.zeros(3))
"""Turns a procedural chest as a patient lies in RAS."""


@dataclass(frozen=True)
class UnseenScanner(OtherScanner):
    """Nothing is tuned or calibrated with it. It smooths speckle, sharpens edges, and has uneven depth gain sliders."""

    def echoes(self, anatomy: Anatomy, probe_to_body: np.ndarray, seed: int, device: torch.device = CPU) -> Tensor:
        def smoothed(grey: Tensor, sigma: float) -> Tensor:
            return blur(grey, sigma) / blur(torch.ones_like(grey), sigma)

        grey = smoothed(super().echoes(anatomy, probe_to_body, seed, device) / 255, 0.7)
        grey += 0.6 * (grey - smoothed(grey, 2.5))
        sliders = np.random.default_rng(self.artefacts.seed).uniform(0.8, 1.2, 8)
        gain = np.interp(np.linspace(0, 7, grey.shape[2]), np.arange(8), sliders)
        grey = (grey * torch.tensor(gain.tolist())).clamp(0, 1)
        return 255 * torch.lerp(grey, grey * grey * (3 - 2 * grey), 0.5)


def draw_loop(chest: Chest, rng: np.random.Generator, flat: bool, size: int) -> list[Pair]:
    """One beat from any moment. A 2D plane is at any multiplane angle, and the header says nothing of the probe."""
    chest.scanned.look = Look.random(rng, WARP_MM)
    scanner = replace(UnseenScanner.random(rng), rays=(40, 42, 96), artefacts=Artefacts.random(rng))
    pose, vigour = chest.probe(rng, flat, turn_deg=rng.uniform(0, 180) * flat), rng.uniform(0.8, 1.2)
    header = motion(direction(rng) * rng.uniform(0, 180), rng.uniform(-200, 200, 3))
    views = [
        chest.at(phase, vigour).view(pose, scanner, flat, size, int(rng.integers(2**31)))
        for phase in rng.uniform() + np.arange(LOOP_FRAMES) / LOOP_FRAMES
    ]
    return [Pair(view.fixed.moved(header), view.moving, header @ view.moving_to_fixed) for view in views]


def to_patient(chest: Chest) -> np.ndarray:
    return UPRIGHT if isinstance(chest.body, Heart) else np.eye(4)


def field_of_view(chest: Chest, kind: str) -> usreg.Volume:
    """The CT in a patient's RAS: "whole", "cardiac" without the spine, "long" as a trunk, or with "no heart"."""
    turn = to_patient(chest)
    ct, heart, line = chest.ct.moved(turn), turn[:3, :3] @ chest.heart, chest.esophagus @ turn[:3, :3].T
    k, j, i = np.ogrid[tuple(map(slice, ct.voxels.shape))]
    x, y, z = (row[0] * i + row[1] * j + row[2] * k + row[3] for row in ct.voxel_to_world[:3])
    if kind == "cardiac":
        behind = line[:, 1].min() - 10
        scanned = (np.hypot(x - heart[0], y - behind - 90) < 90) & (abs(z - heart[2]) < 70)
        return replace(ct, voxels=np.where(scanned, ct.voxels, -3024).astype(np.int16))
    if kind == "no heart":
        return replace(ct, voxels=np.where(abs(z - heart[2]) > 55, ct.voxels, -1000).astype(np.int16))
    if kind == "whole":
        return ct
    axis = abs(ct.voxel_to_world[2, :3]).argmax()  # the lowest slice goes on for 50 cm, with air around
    added = np.zeros((3, 2), int)
    added[axis, int(ct.voxel_to_world[2, axis] < 0)] = round(500 / ct.spacing[axis])
    shift = np.eye(4)
    shift[:3, 3] = -added[:, 0] - 30
    voxels = np.pad(np.pad(ct.voxels, added[::-1], "edge"), 30, constant_values=-1000)
    return usreg.Volume(voxels, ct.voxel_to_world @ shift)


def measure(chests: dict[str, Chest], count: int, seed: int) -> None:
    """`count` loops for each CT with contrast, and half as many without. Every fourth is also given a wrong CT."""
    print("\n| Given | CT | Trusted and within 5 mm | Within 5 mm | Median, mm | Within the expected error ", end="")
    print("| Wrong but trusted | Median processor time, s |\n" + "|---" * 8 + "|")
    listed = list(chests.values())
    for flat in (False, True):
        for number, (name, chest) in enumerate(chests.items()):
            rows, turn = defaultdict(list), to_patient(chest)
            for case in range(max(count // (1 + ("no contrast" in name)), 1)):
                loop = draw_loop(chest, generator("lifelike ct", seed, flat, name, case), flat, 256 if flat else 80)
                ct = field_of_view(chest, ("whole", "cardiac", "long")[case % 3])
                truth = Pair(loop[0].fixed, ct, loop[0].moving_to_fixed @ np.linalg.inv(turn))
                images = [pair.fixed for pair in loop]
                rows["no esophagus"].append(_row(images, ct, truth))
                if flat:
                    rows["esophagus"].append(_row(images, ct, truth, chest.esophagus @ turn[:3, :3].T))
                if case % 4 == 0:
                    rows["another patient"].append(_row(images, field_of_view(listed[number ^ 1], "whole")))
                if case % 4 == 2:
                    rows["no heart"].append(_row(images, field_of_view(chest, "no heart")))
            for given, found in rows.items():
                _print(f"{'2D' if flat else '3D'}, {given} | {name}", np.array(found))


def _row(
    images: list[usreg.Volume], ct: usreg.Volume, truth: Pair | None = None, esophagus: np.ndarray | None = None
) -> tuple[float, ...]:
    """With no truth every pose is wrong, and `same_phase` is stated so that the rule about the phase hides nothing."""
    started = time.process_time()
    result = usreg.locate(images, ct, esophagus=esophagus, same_phase=truth is None)
    error = truth.error_mm(result.moving_to_fixed) if truth else np.inf
    return error, result.trusted, result.expected_error_mm, time.process_time() - started


def _print(label: str, rows: np.ndarray) -> None:
    errors, verdicts, expected, seconds = rows.T
    right, trusted = errors <= LIMIT_MM, verdicts > 0
    cells = (
        f"{(right & trusted).sum()}/{len(rows)} | {right.sum()} | {np.median(errors):.1f}",
        f"{(trusted & (errors <= expected)).sum()}/{trusted.sum()} | {(trusted & ~right).sum()}",
    )
    print(f"| {label} | {' | '.join(cells)} | {np.median(seconds):.1f} |", flush=True)
