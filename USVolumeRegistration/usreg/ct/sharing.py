"""Giving a second core half of a list of independent jobs."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from usreg.compute.threads import side_by_side

T = TypeVar("T")
R = TypeVar("R")


def shared_out(job: Callable[[T], R], items: Sequence[T], device: torch.device) -> list[R]:
    """`[job(item) for item in items]`. Each side takes every second item, since neighbours cost about the same."""
    if device.type != "cpu" or len(items) < 2:
        return list(map(job, items))
    sides = side_by_side(lambda: list(map(job, items[::2])), lambda: list(map(job, items[1::2])))
    return [sides[number % 2][number // 2] for number in range(len(items))]
