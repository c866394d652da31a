"""The error that the thesis's network leaves, on patients that no training saw. Real echo needs USREG_DATA."""

import argparse
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

import usreg
from training.thesis.recordings import moved_copy
from training.thesis.simulated import simulated_frames
from usreg.compute.backend import CPU
from usreg.papers.thesis import weights
from usreg.papers.thesis.alignment import align
from usreg.papers.thesis.scans import filter_volume
from usreg.scan.inputs import as_ultrasound
from usreg.simulation import Pair

FIRST_PATIENT = 900_000
"""A preset's patients are numbered from a multiple of a million."""


def simulated(patients: int) -> Iterator[Pair]:
    for number in range(FIRST_PATIENT, FIRST_PATIENT + patients):
        for (fixed, before), (moving, after) in pairwise(simulated_frames(number, "end-diastole", 80, CPU)):
            yield Pair(fixed, moving, np.linalg.inv(before) @ after)


def real(name: str) -> Iterator[Pair]:
    frames = usreg.read_sequence(Path(os.environ["USREG_DATA"], "echo", f"{name}.nii.gz")).frames
    rng = np.random.default_rng(0)
    for n in range(12):
        yield Pair(*moved_copy(as_ultrasound(frames[n % len(frames)], name), rng))


@torch.no_grad()
def row(pairs: list[Pair], path: Path) -> str:
    (network, size), errors = weights.read(path, "bilateral"), []
    for pair in pairs:
        scans = [filter_volume(volume, "bilateral", size, CPU) for volume in (pair.fixed, pair.moving)]
        found = [align(network.eval(), scans[0], scans[1], how) for how in (replace(size, passes=1), size)]
        errors.append([pair.error_mm(matrix) for matrix in (np.eye(4), *found)])
    before, *after = np.mean(errors, 0)
    cells = [f"{mm:.2f} mm ({1 - mm / before:.0%} removed)" for mm in after]
    improved = sum(last < first for first, _, last in errors)
    return f"{len(pairs)} | {before:.2f} mm | {' | '.join(cells)} | {improved}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, nargs="+", default=[weights.SHIPPED], metavar="FILE")
    parser.add_argument("--patients", type=int, default=20)
    args = parser.parse_args()
    sources = {"simulated": list(simulated(args.patients))}
    if os.environ.get("USREG_DATA"):
        sources |= {name: list(real(name)) for name in ("aortic-root-4d", "mitral-4d")}
    for file in args.weights:
        print(f"\n{file}\n\n| Data | Pairs | Doing nothing | One pass | All passes | Improved |\n{'|---' * 6}|")
        for source, pairs in sources.items():
            print(f"| {source} | {row(pairs, file)} |", flush=True)
