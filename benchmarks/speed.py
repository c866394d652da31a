"""Time and memory of registration, tracking and the filters, beside the peers. Run it on an idle machine."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import usreg
from usreg.options import DEVICES, FILTERS
from usreg.simulation import Scanner, probe_movement
from usreg.simulation.procedure import Procedure

FIRST_SEED = 500


def seconds(job: Callable[[], object], repeats: int = 5) -> float:
    """The median. With more than one repeat, two runs to warm up come first."""
    times = []
    for _ in range(repeats + 2 * (repeats > 1)):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return float(np.median(times[-repeats:]))


def register(args: argparse.Namespace) -> None:
    for size in args.sizes:
        rows: dict[str, list[tuple[float, float]]] = {}
        for number, degrees in enumerate((4, 8, 12, 18, 24, 30)):
            pair = probe_movement(FIRST_SEED + number, size, degrees, shift_mm=degrees / 2)
            for name in FILTERS:
                job = partial(usreg.register, pair.fixed, pair.moving, filter=name, device=args.device)
                rows.setdefault(f"usreg, {name}", []).append((seconds(job), pair.error_mm(job().moving_to_fixed)))
            for peer in args.peers:
                from benchmarks.peers import run_peer

                matrix, taken = min((run_peer(peer, pair.fixed, pair.moving) for _ in range(2)), key=lambda run: run[1])
                rows.setdefault(peer, []).append((taken, pair.error_mm(matrix)))
        for name, values in rows.items():
            taken, error = np.median(values, 0)
            print(f"register {size:4} voxels  {name:18} {1000 * taken:7.1f} ms  median error {error:.2f} mm")


def track(args: argparse.Namespace) -> None:
    procedure = Procedure(FIRST_SEED, 224)
    reference, frames = procedure.reference(8), [frame.volume for frame in procedure.frames(2)]
    tracker = usreg.Tracker(reference, device=args.device)
    times, peer = [], []
    for frame in frames[::2]:  # in turns, so that both meet the machine under the same load
        times += [seconds(partial(tracker.update, live), 1) for live in frames + frames[::-1]]
        if "simpleitk" in args.peers:
            from benchmarks.peers import run_peer

            peer.append(run_peer("simpleitk", reference[0], frame)[1])
    median, worst = np.percentile(times, (50, 99))
    print(f"update, 224 voxels: {1000 * median:.1f} ms, {1 / np.mean(times):.0f} a second, 99% {1000 * worst:.1f} ms")
    if peer:
        print(f"simpleitk, same frames: {1000 * np.median(peer):.0f} ms, {np.median(peer) / median:.1f} times as long")


def filters(args: argparse.Namespace) -> None:
    volume = probe_movement(FIRST_SEED, 224).fixed
    print(f"bilateral, 224 voxels: {seconds(partial(usreg.bilateral, volume, device=args.device)):.3f} s")
    print(f"nlm, 224 voxels: {seconds(partial(usreg.nlm, volume, device=args.device), 1):.2f} s")
    if not args.peers:
        return
    import SimpleITK as sitk
    from skimage.restoration import denoise_nl_means

    block = replace(volume, voxels=volume.voxels[70:134, 70:134, 60:124].copy())
    exact: list[sitk.Image] = []
    ours = seconds(partial(usreg.bilateral, block))
    theirs = seconds(lambda: exact.append(sitk.Bilateral(block.to_sitk(), 3.5, 40)), 1)
    gap = abs(usreg.bilateral(block).voxels.astype(float) - sitk.GetArrayFromImage(exact[0])).mean()
    print(f"bilateral, 64³ block: {ours:.4f} s, sitk.Bilateral {theirs:.2f} s, {gap:.2f} grey levels apart")
    ours = seconds(partial(usreg.nlm, block))
    theirs = seconds(partial(denoise_nl_means, block.voxels, 3, 5, 25, preserve_range=True), 1)
    print(f"nlm, 64³ block: {ours:.3f} s, scikit-image {theirs:.2f} s")


_CHILD = """
import sys, time, numpy as np, usreg
def peak(): return next(int(line.split()[1]) for line in open('/proc/self/status') if 'VmHWM' in line) // 1024
pair = [usreg.Volume(np.load(path), np.diag([0.7, 0.7, 0.7, 1])) for path in sys.argv[1:]]
result = min((usreg.register(*pair, device='cpu') for _ in range(4)), key=lambda result: result.seconds)
print(f'{1000 * result.seconds:.0f} ms, trusted {result.trusted}, peak of the whole process {peak()} MB')
"""


def memory(_: argparse.Namespace) -> None:
    """Linux only. The last size has ten times the voxels of the first."""
    wide = Scanner(width_deg=60, thickness_deg=48.5)
    for size, scanner in ((224, Scanner()), (313, wide), (483, Scanner())):
        pair = probe_movement(FIRST_SEED, size, 15, scanners=(scanner, scanner))
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in ("fixed.npy", "moving.npy")]
            for path, volume in zip(paths, (pair.fixed, pair.moving), strict=True):
                np.save(path, volume.voxels)
            output = subprocess.check_output([sys.executable, "-c", _CHILD, *paths], text=True)
        print(f"register {'×'.join(map(str, pair.fixed.voxels.shape[::-1]))}: {output}", end="")


def endurance(args: argparse.Namespace) -> None:
    """Linux only."""
    procedure = Procedure(FIRST_SEED, 64)
    frames = [frame.volume for frame in procedure.frames(1)]
    tracker = usreg.Tracker(procedure.reference(8), device=args.device)
    for number in range(1, 10_001):
        tracker.update(frames[number % len(frames)])
        if number in (100, 1000, 10_000):
            print(f"resident after {number} updates: {int(Path('/proc/self/statm').read_text().split()[1]) // 256} MB")


def main() -> None:
    parts = {part.__name__: part for part in (register, track, filters, memory, endurance)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sizes", nargs="+", type=int, default=[64, 224, 313])
    parser.add_argument("--peers", nargs="*", default=["simpleitk", "elastix"], help="none if left empty")
    parser.add_argument("--device", choices=DEVICES, default="cpu")
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
