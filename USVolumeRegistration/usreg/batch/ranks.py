"""Sharing a list between the processes that torchrun starts. Without torchrun there is one rank."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import timedelta

from usreg.errors import InputError


def _rank_and_count() -> tuple[int, int]:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def is_first() -> bool:
    return _rank_and_count()[0] == 0


def share[T](items: list[T]) -> list[T]:
    """The items that are this rank's to do."""
    rank, count = _rank_and_count()
    return items[rank::count]


def use_own_gpu() -> None:
    """For the calling thread: torch keeps a current GPU for each."""
    import torch

    if _rank_and_count()[1] > 1 and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())


@contextmanager
def joined() -> Iterator[None]:
    """Leave together: torchrun stops all ranks once one exits with a status."""
    if _rank_and_count()[1] == 1:
        yield
        return
    import torch.distributed as distributed

    distributed.init_process_group("gloo", timeout=timedelta(days=1))
    try:
        yield
        distributed.barrier()
    finally:
        distributed.destroy_process_group()


@contextmanager
def on_first(context: AbstractContextManager) -> Iterator[None]:
    """The first rank enters `context` for all. The others wait for that, and raise its InputError too."""
    with ExitStack() as stack:
        errors = []
        try:
            if is_first():
                stack.enter_context(context)
        except InputError as error:
            errors.append(error)
        if errors := gather(errors):
            raise errors[0]
        yield


def gather[T](items: list[T]) -> list[T]:
    """The items of all ranks, on every rank. Call it inside `joined`."""
    count = _rank_and_count()[1]
    if count == 1:
        return items
    import torch.distributed as distributed

    shares: list[list[T]] = [[] for _ in range(count)]
    distributed.all_gather_object(shares, items)
    return [item for one_share in shares for item in one_share]
