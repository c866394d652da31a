"""One feature through one interface, in a process of its own. Its last line of output is the figures, as JSON."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.speed.clock import megabytes, seconds, typical
from benchmarks.speed.features import FEATURES


def measure(name: str, interface: str, device: str) -> dict[str, Any]:
    feature, started = FEATURES[name], time.perf_counter()
    if interface == "click" and feature.click:
        from benchmarks.speed import in_slicer

        return in_slicer.measure(feature.click, device)
    if interface == "command" and feature.command:
        from usreg.cli import main

        words = feature.command.format(size=Path.cwd().name).split()
        status = main(words if name == "simulate" else [*words, "--device", device])
        if status not in (0, 3):
            raise SystemExit(status)
        return {"megabytes": megabytes(), "trusted": status == 0}
    assert feature.python
    job = feature.python(device)
    trusted = getattr(job(), "trusted", True)
    cold = time.perf_counter() - started
    return {"cold": cold, "warm": typical(lambda: seconds(job)), "megabytes": megabytes(), "trusted": trusted}


if __name__ == "__main__":
    print("\n" + json.dumps(measure(*sys.argv[1:])))
