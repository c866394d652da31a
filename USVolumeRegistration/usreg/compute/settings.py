"""Shielding the engine from the caller's torch settings, and giving them back afterwards."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock

import torch


class _ProcessSettings:
    """torch keeps these for the whole process. So the first thread to come changes them, and the last restores them."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = Lock(), 0, ExitStack()
        self._first_process: int | None = None

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._change()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._undo.close()

    def _change(self) -> None:
        if (dtype := torch.get_default_dtype()) != torch.float32:
            self._undo.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        with suppress(RuntimeError):  # torch cannot name the precision once its backends are set one by one
            if (precision := torch.get_float32_matmul_precision()) != "highest":
                self._undo.callback(torch.set_float32_matmul_precision, precision)
                torch.set_float32_matmul_precision("highest")
        self._first_process = self._first_process or os.getpid()
        if os.getpid() != self._first_process:  # a forked child would wait for its parent's OpenMP threads for ever
            self._undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)


_PROCESS = _ProcessSettings()


@contextmanager
def plain_torch() -> Iterator[None]:
    """float32 by default and at full precision, with no autocast. It also serves as a decorator."""
    with _PROCESS, ExitStack() as stack:
        if torch.is_autocast_enabled():
            stack.enter_context(torch.autocast("cuda", enabled=False))
        stack.enter_context(torch.autocast("cpu", enabled=False))
        yield
