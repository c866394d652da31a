"""Each feature beside its peers. They take turns, so that all meet the machine under the same load."""

import subprocess
import sys
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import SimpleITK as sitk
import torch

import usreg
from benchmarks import ct_lifelike, ct_locate, ct_slices
from benchmarks.ct_chests import chests
from benchmarks.lifelike import make_lifelike
from benchmarks.pairs import make_pair
from benchmarks.peers import run_peer
from benchmarks.speed.clock import SETTLE_S, seconds, typical
from benchmarks.speed.inputs import SEED, moved_pair
from usreg.compute.backend import run_on
from usreg.papers.thesis.network import AffineNetwork
from usreg.simulation import Pair
from usreg.simulation.procedure import Procedure


def register(args: Namespace) -> None:
    """Each pair is timed once, and is new to the process. Then it is timed again, with the reference prepared."""
    print(f"\nMedian time and error\n\n| Pairs | usreg | {' | '.join(args.peers)} | Faster peer ÷ usreg | Again |")
    for size in args.sizes:
        _register(f"{size} voxels", [moved_pair(size, number) for number in range(13)], args)
    for tier in ("hard", "turned", "apart"):
        _register(f"224 voxels, {tier}", [make_pair("simulated", tier, SEED + n, 224) for n in range(10)], args)
    for size in (96, 224):
        _register(f"{size} voxels, all", [make_lifelike("simulated", "all", SEED + n, size) for n in range(10)], args)


def _register(name: str, pairs: Sequence[Pair], args: Namespace) -> None:
    rows, again = defaultdict(list), []
    for pair in pairs:
        time.sleep(SETTLE_S)
        usreg.register(pairs[0].fixed, pairs[0].moving, device=args.device)  # after a pause, a core is slow to wake
        result = usreg.register(pair.fixed, pair.moving, device=args.device)
        rows["usreg"].append((result.seconds, pair.error_mm(result.moving_to_fixed)))
        again.append(usreg.register(pair.fixed, pair.moving, device=args.device).seconds)
        for peer in args.peers:
            time.sleep(SETTLE_S)
            matrix, taken = min((run_peer(peer, pair.fixed, pair.moving) for _ in range(2)), key=lambda run: run[1])
            rows[peer].append((taken, pair.error_mm(matrix)))
    medians = [np.median(values[1:], 0) for values in rows.values()]
    cells = [f"{1000 * taken:.0f} ms, {error:.2f} mm" for taken, error in medians]
    ratio = min((taken for taken, _ in medians[1:]), default=np.nan) / medians[0][0]
    print(f"| {name} | {' | '.join(cells)} | {ratio:.1f} | {1000 * np.median(again[1:]):.0f} ms |", flush=True)


def track(args: Namespace) -> None:
    procedure = Procedure(SEED, 224)
    reference, frames = procedure.reference(8), [frame.volume for frame in procedure.frames(2)]
    tracker, times, peer = usreg.Tracker(reference, device=args.device), [], []
    for frame in frames[::2]:
        times += [seconds(partial(tracker.update, live)) for live in frames + frames[::-1]]
        peer.append(run_peer("simpleitk", reference[0], frame)[1])
    median, worst = np.percentile(times, (50, 99))
    print(f"\nupdate, 224 voxels: {1000 * median:.1f} ms, {1 / np.mean(times):.0f} a second, 99% {1000 * worst:.1f} ms")
    print(f"simpleitk, same frames: {1000 * np.median(peer):.0f} ms, {np.median(peer) / median:.1f} times as long")


def busy(args: Namespace) -> None:
    """Our own times, alone and beside a process that keeps one core busy, in turn. Each reference is new."""
    procedure, pairs = Procedure(SEED, 224), [moved_pair(224, number) for number in range(10)]
    frames = [frame.volume for frame in procedure.frames(2)]
    tracker = usreg.Tracker(procedure.reference(8), device=args.device)
    times: dict[tuple[str, str], list[float]] = defaultdict(list)

    def measure(state: str) -> None:
        times["register", state] += [usreg.register(p.fixed, p.moving, device=args.device).seconds for p in pairs]
        times["update", state] += [tracker.update(frame).seconds for frame in frames + frames[::-1]]

    for _ in range(5):
        measure("alone")
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            try:
                measure("busy")
            finally:
                neighbour.kill()
    print("\nAlone, and beside a busy process, 224 voxels")
    for name in ("register", "update"):
        alone, beside = (1000 * np.median(times[name, state]) for state in ("alone", "busy"))
        print(f"  {name}: {alone:.1f} and {beside:.1f} ms, {beside / alone:.2f} times")


def filters(args: Namespace) -> None:
    """On a block of a 224-voxel volume, since sitk.Bilateral would need most of an hour for the whole."""
    from skimage.restoration import denoise_nl_means

    procedure, part = Procedure(SEED, 224), np.s_[84:148, 70:134, 80:144]
    scans = [procedure.scan(procedure.heart, np.eye(4), seed) for seed in range(17)]
    block = replace(scans[0], voxels=scans[0].voxels[part].copy())
    clean = np.mean([scan.voxels[part] for scan in scans[1:]], 0)

    smooth = partial(usreg.bilateral, block, device=args.device)
    ours, started = typical(partial(seconds, smooth)), time.perf_counter()
    exact = sitk.Bilateral(block.to_sitk(), 3.5, 40)
    theirs, gap = time.perf_counter() - started, abs(smooth().voxels - sitk.GetArrayFromImage(exact).astype(float))
    print(f"\nbilateral, 64³ block: {1000 * ours:.0f} ms; sitk.Bilateral {theirs:.1f} s, {theirs / ours:.0f}×")
    print(f"  {gap.mean():.2f} grey levels apart on average")

    def speckle(voxels: np.ndarray) -> float:
        return float(np.sqrt(np.square(voxels - clean).mean()))

    print(f"nlm, 64³ block. RMS distance from the mean of 16 other scans, before: {speckle(block.voxels):.2f}")
    denoise = partial(usreg.nlm, block, device=args.device)
    print(f"  usreg: {typical(partial(seconds, denoise)):.3f} s, {speckle(denoise().voxels):.2f}")
    print(f"  usreg, window 45: {seconds(partial(denoise, window=45)):.1f} s")
    for strength in (10, 15, 20, 30, 45):
        started = time.perf_counter()
        theirs_denoised = denoise_nl_means(block.voxels, 3, 5, strength, preserve_range=True)
        print(f"  scikit-image, h={strength}: {time.perf_counter() - started:.1f} s, {speckle(theirs_denoised):.2f}")


def thesis(args: Namespace) -> None:
    """The network alone, in float32, four pairs at a time as the engine runs it."""

    def infer(device: torch.device) -> float:
        network, pairs = AffineNetwork(128).to(device).eval(), torch.rand(16, 2, 128, 128, 128)

        def job() -> None:
            torch.cat([network(*some.chunk(2, 1)) for some in pairs.to(device).split(4)]).cpu()

        return min(seconds(job) for _ in range(2))

    taken, where = run_on(args.device, infer, long_operations=True)
    print(f"\n16 of the thesis's pairs of 128³ patches: {1000 * taken:.0f} ms on {where}")


def ct(args: Namespace) -> None:
    (name, chest), rng = next(chests(SEED)), np.random.default_rng(SEED)
    locate = partial(usreg.locate, ct=chest.ct, esophagus=chest.esophagus, device=args.device)
    times = defaultdict(list)
    for _ in range(21):
        planes = ct_slices.draw_pair(chest, rng)
        jobs: dict[str, Callable[[], object]] = {
            "locate, 3D, 224 voxels": partial(locate, ct_locate.draw_view(chest, rng, False, 224).fixed),
            "locate, 2D, 512 pixels": partial(locate, ct_locate.draw_view(chest, rng, True, 512).fixed),
            "register_slice": partial(usreg.register_slice, planes.fixed, planes.moving, device=args.device),
            **{peer: partial(method, planes) for peer, method in ct_slices.SIMPLEITK.items()},
        }
        for job_name, job in jobs.items():
            times[job_name].append(seconds(job))
    for _ in range(8):
        loop = [pair.fixed for pair in ct_lifelike.draw_loop(chest, rng, flat=False, size=160)]
        volume = ct_locate.draw_view(chest, rng, False, 224).fixed
        for given, us in (("224 voxels", volume), ("a lifelike loop of 10 x 160 voxels", loop)):
            times[f"locate, 3D, no esophagus, {given}"].append(seconds(partial(locate, us, esophagus=None)))
    print(f"\nIn the CT {name}")
    for job_name, values in times.items():
        print(f"  {job_name}: {1000 * np.median(values[1:]):.0f} ms")
