"""What the command line adds to the work itself, and whether memory grows."""

import subprocess
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import usreg
from benchmarks.speed.clock import megabytes, seconds
from benchmarks.speed.inputs import BATCH, SEED, moved_pair, write_batch
from usreg.batch.run import run_batch
from usreg.simulation.procedure import Procedure

FLOOR = "import sys, torch, SimpleITK; [SimpleITK.ReadImage(path) for path in sys.argv[1:]]"
PEER_SCRIPT = """import sys, SimpleITK as sitk
from benchmarks.itk_peer import register, shrunk
images = [sitk.ReadImage(path) for path in sys.argv[1:3]]
masks = [sitk.BinaryErode(sitk.BinShrink(image, [4] * 3) > 0, [2] * 3) for image in images]
sitk.WriteTransform(register(shrunk(images, masks)), sys.argv[3])"""


def process(args: Namespace) -> None:
    with TemporaryDirectory() as folder:
        paths = write_batch(Path(folder), moved_pair(224), ".nrrd")[0]
        commands = {
            "importing torch and SimpleITK and reading": ["-c", FLOOR, *paths],
            "usreg register": ["-m", "usreg", "register", *paths, "-o", Path(folder, "a.tfm"), "--device", args.device],
            "a SimpleITK script": ["-c", PEER_SCRIPT, *paths, Path(folder, "b.tfm")],
            "usreg --help": ["-m", "usreg", "--help"],
        }
        run = partial(subprocess.run, check=True, capture_output=True)
        rounds = [[seconds(partial(run, [sys.executable, *words])) for words in commands.values()] for _ in range(7)]
    print("\nWhole processes, 224 voxels")
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"  {name}: {median(times):.2f} s")


def batch(args: Namespace) -> None:
    pair = moved_pair(224)
    options = {"method": "default", "filter": "bilateral", "device": args.device, "weights": None}

    def read(rows: list[tuple[Path, Path]]) -> None:
        for row in rows:
            list(map(usreg.read_volume, row))

    def compute() -> None:
        for _ in range(BATCH):
            usreg.register(pair.fixed, pair.moving, device=args.device)

    print("\nFor each pair of a batch, 224 voxels")
    for extension in (".nrrd", ".nii.gz"):
        with TemporaryDirectory() as scratch:
            rows, rounds = write_batch(Path(scratch), pair, extension), []
            for number in range(7):
                run = partial(run_batch, Path(scratch, "pairs.csv"), Path(scratch, str(number)), "", options, False)
                rounds.append([1000 * seconds(job) / BATCH for job in (partial(read, rows), compute, run)])
        reading, computing, both = map(median, zip(*rounds, strict=True))
        share = both / max(reading, computing)
        print(
            f"  {extension}: reading {reading:.0f} ms, computing {computing:.0f} ms, batch {both:.0f} ms ({share:.0%})"
        )


def endurance(args: Namespace) -> None:
    procedure = Procedure(SEED, 64)
    frames = [frame.volume for frame in procedure.frames(1)]
    tracker = usreg.Tracker(procedure.reference(8), device=args.device)
    for number in range(1, 10_001):
        tracker.update(frames[number % len(frames)])
        if number == 100:
            early = megabytes("VmRSS")
    print(f"\nFrom the 100th update of a tracker to the 10,000th, memory grew by {megabytes('VmRSS') - early} MB")


def follow(_args: Namespace) -> None:
    """In a process of its own, since it starts Slicer."""
    subprocess.run([sys.executable, "-m", "benchmarks.speed.follow"], check=True)
