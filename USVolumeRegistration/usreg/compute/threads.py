"""Using the processor so that a busy neighbour, such as Slicer drawing, does no harm.

A search is a thousand short operations, and each ends with all of torch's threads waiting for the last one. If that
one has lost its core to another program, every wait lasts a time slice, and the search takes many times as long.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_ALLOWED = ContextVar("_ALLOWED", default=1)
"""How many threads the caller has given torch."""


@contextmanager
def half_the_cores() -> Iterator[None]:
    """At most so many threads for each operation. It does not follow the load, since rounding follows the threads."""
    token = _ALLOWED.set(torch.get_num_threads())
    try:
        with _at_most(_cores() // 2):
            yield
    finally:
        _ALLOWED.reset(token)


def side_by_side[T](one: Callable[[], T], other: Callable[[], T], device: torch.device) -> tuple[T, T]:
    """Both results. On a CPU each job has half of the threads, and they wait for each other only once, at the end."""
    if _ALLOWED.get() == 1 or device.type != "cpu":
        return one(), other()
    with _at_most(torch.get_num_threads() // 2), ThreadPoolExecutor(1) as pool:
        first = pool.submit(_as_the_caller, one, torch.get_num_threads())
        second = other()
        return first.result(), second


def shared_out[Item, T](job: Callable[[Item], T], items: Sequence[Item], device: torch.device) -> list[T]:
    """`[job(item) for item in items]`. Each side takes every second item, since neighbours cost about the same."""
    if len(items) < 2:
        return list(map(job, items))
    sides = side_by_side(lambda: list(map(job, items[::2])), lambda: list(map(job, items[1::2])), device)
    return [sides[number % 2][number // 2] for number in range(len(items))]


def _as_the_caller[T](job: Callable[[], T], threads: int) -> T:
    torch.set_num_threads(threads)
    with torch.inference_mode():
        return job()


@contextmanager
def _at_most(threads: int) -> Iterator[None]:
    before, threads = torch.get_num_threads(), max(threads, 1)
    if before <= threads:
        yield
        return
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _cores() -> int:
    """Those that this process may run on. Only Linux tells that apart from all of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
