"""Seconds and megabytes. Nothing heavy is imported here, since that would be timed too."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

SETTLE_S = 0.15
"""Until another library's or process's threads have stopped spinning."""


def seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def typical(run: Callable[[], float], budget_s: float = 2.0, most: int = 9) -> float:
    """The median of as many runs as fit the budget."""
    times = [run()]
    while sum(times) < budget_s and len(times) < most:
        times.append(run())
    return median(times)


def megabytes(field: str = "VmHWM", process: int | str = "self") -> int:
    """Peak resident memory, or with "VmRSS" the present one."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) // 1024
