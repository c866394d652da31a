"""The table of every feature through every interface that offers it."""

import json
import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.features import FEATURES
from benchmarks.speed.inputs import write_inputs

ROOT = Path(__file__).parents[2]
INTERFACES = {"python": "Python", "command": "Command line", "click": "Slicer"}


def interfaces(args: Namespace) -> None:
    names = [INTERFACES[interface] for interface in args.interfaces]
    for size in args.sizes:
        print(f"\n{size} voxels. Each cell is warm, cold and peak memory; * is not trusted.\n")
        print(f"| Feature | {' | '.join(names)} |\n|---|{'---|' * len(names)}")
        with TemporaryDirectory() as scratch:
            folder = Path(scratch, str(size))
            write_inputs(folder, size)
            for name in args.features:
                cells = (
                    _cell(name, i, folder, args.device) if getattr(FEATURES[name], i) else "" for i in args.interfaces
                )
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _cell(name: str, interface: str, folder: Path, device: str) -> str:
    shutil.rmtree(folder / "OUT", ignore_errors=True)
    command = [sys.executable, "-m", "benchmarks.speed.child", name, interface, device]
    started = time.perf_counter()
    child = subprocess.run(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    whole = time.perf_counter() - started
    if child.returncode:
        raise SystemExit(f"{name} failed through {INTERFACES[interface]}:\n{child.stderr}")
    figures = json.loads(child.stdout.splitlines()[-1])
    warm = f"{1000 * figures['warm']:.0f} ms, " if "warm" in figures else ""
    return f"{warm}{figures.get('cold', whole):.1f} s, {figures['megabytes']} MB{'' if figures['trusted'] else ' *'}"
