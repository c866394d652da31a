"""Locks that the operating system lets go of when their process ends, however it ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def try_lock(path: Path) -> Iterator[bool | None]:
    """Hold the lock for the block, and yield True. False if another holds it, and None where there are no locks."""
    from filelock import FileLock, Timeout  # Slicer imports this file before anything has been installed

    lock, held = FileLock(path, timeout=0), None
    try:
        lock.acquire()
        held = True
    except Timeout:
        held = False
    except (NotImplementedError, OSError):  # some network file systems
        pass
    try:
        yield held
    finally:
        lock.release()
