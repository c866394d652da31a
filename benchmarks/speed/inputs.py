"""The files that every interface is timed on. Nothing was tuned to their seeds."""

from pathlib import Path

import numpy as np

from usreg import Volume
from usreg.ct.points import write_points
from usreg.files import write_volume
from usreg.files.sequence import Index
from usreg.files.write_sequences import write_volume_sequence
from usreg.simulation import Heart, Scanner, SimulatedPair, probe_movement
from usreg.simulation.chest import Chest
from usreg.simulation.procedure import Procedure

SEED = 700
BATCH = 24
SCANNERS = {313: Scanner(width_deg=60, thickness_deg=48.5)}
"""This one gives 313×257×313 voxels."""


def moved_pair(size: int, number: int = 0) -> SimulatedPair:
    """The probe turns by 4 to 30°."""
    scanner, degrees = SCANNERS.get(size, Scanner()), (18, 4, 30, 12, 24, 8)[number % 6]
    return probe_movement(SEED + number, size, degrees, degrees / 2, (scanner, scanner))


def write_inputs(folder: Path, size: int) -> None:
    scanner, pair, rng = SCANNERS.get(size, Scanner()), moved_pair(size), np.random.default_rng(SEED)
    procedure = Procedure(SEED, size, scanner=scanner)
    loops = {"beat": procedure.reference(8), "live": [frame.volume for frame in procedure.frames(0.8)]}
    for name, frames in loops.items():
        voxels = (frame.voxels for frame in frames)
        write_volume_sequence(voxels, frames[0], True, Index.of(len(frames)), folder / f"{name}.seq.nrrd")
    write_batch(folder, pair, ".nrrd")

    chest = Chest.procedural(Heart(SEED), 0.8, 0.3)
    planes = chest.slice_pair(rng, scanner, 2 * size + 64)
    volumes = {
        "fixed": pair.fixed,
        "moving": pair.moving,
        "ct": _enlarged(chest.ct, max(round(size / 90), 1)),
        "3d": chest.view(chest.probe(rng, False), scanner, False, size, SEED).fixed,
        "2d": chest.view(chest.probe(rng, True), scanner, True, 2 * size + 64, SEED).fixed,
        "plane": planes.fixed,
        "slice": planes.moving,
    }
    for name, volume in volumes.items():
        write_volume(volume, folder / f"{name}.nrrd")
    write_points(chest.esophagus, folder / "esophagus.mrk.json")


def write_batch(folder: Path, pair: SimulatedPair, extension: str) -> list[tuple[Path, Path]]:
    """pairs.csv. Each moving volume lies elsewhere, so that no row repeats another's work."""
    rows = [(folder / f"batch-fixed{extension}", folder / f"batch-{number}{extension}") for number in range(BATCH)]
    write_volume(pair.fixed, rows[0][0])
    for number, (_, path) in enumerate(rows):
        write_volume(pair.moving.moved(np.eye(4) + np.eye(4, k=3) * number / 10), path)
    lines = ["fixed,moving", *(f"{fixed.name},{moving.name}" for fixed, moving in rows)]
    (folder / "pairs.csv").write_text("\n".join(lines))
    return rows


def _enlarged(ct: Volume, factor: int) -> Volume:
    finer = np.diag([1 / factor] * 3 + [1])
    finer[:3, 3] = (1 / factor - 1) / 2
    return Volume(ct.voxels.repeat(factor, 0).repeat(factor, 1).repeat(factor, 2), ct.voxel_to_world @ finer)
