"""Atomic files of bytes or tensors. `usreg.files` is not used: training from a cache runs without SimpleITK."""

import io
import os
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from usreg.errors import InputError


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    scratch = path.with_name(f".{path.name}.{os.environ.get('RANK', 0)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.write_bytes(content)
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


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
