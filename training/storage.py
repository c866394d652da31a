"""Atomic files of bytes or tensors."""

import io
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from usreg.errors import InputError
from usreg.files.atomic import atomic_write


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic_write(path) as scratch:
        scratch.write_bytes(content)


def save(path: Path, value: Any) -> None:
    """`value` is tensors and plain Python values, nested in lists, tuples and dictionaries."""
    buffer = io.BytesIO()
    torch.save(value, buffer)
    write_bytes(path, buffer.getbuffer())


def load(path: Path) -> Any:
    try:
        return torch.load(path, "cpu", weights_only=True)
    except (OSError, EOFError, LookupError, RuntimeError, UnpicklingError):
        raise InputError(f"{path}: it is missing or damaged; remove it and run the command again") from None
