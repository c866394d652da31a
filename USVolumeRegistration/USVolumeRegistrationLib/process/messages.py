"""What crosses between Slicer and the child: one line of JSON, with voxels in uncompressed files beside it."""

import json
import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from usreg import Registration, Volume

Mapped = dict[str, np.ndarray]


@dataclass(frozen=True)
class Streamed:
    """One of a run of volumes. They share one file that both sides keep mapped, so each overwrites the last."""

    volume: Volume


class Codec:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._written: Mapped = {}
        self._read: Mapped = {}

    def encode(self, message: dict[str, Any]) -> bytes:
        earlier, self._written = self._written, {}

        def describe(value: Streamed | Volume | Registration | np.ndarray) -> dict[str, Any]:
            if isinstance(value, Streamed):
                volume = value.volume
                layout = {"dtype": volume.voxels.dtype.str, "shape": volume.voxels.shape}
                return {"$streamed": self._overwrite(volume.voxels, earlier), **layout, **_header(volume)}
            if isinstance(value, Volume):
                fileName = f"{_newName()}.npy"
                np.save(self.folder / fileName, value.voxels)
                return {"$voxels": fileName, **_header(value)}
            if isinstance(value, Registration):
                return {"$registration": value.to_dict()}
            return {"$array": value.tolist()}

        return json.dumps(message, default=describe).encode() + b"\n"

    def decode(self, line: bytes) -> dict[str, Any]:
        """Read a message, and delete the files that are no longer needed."""
        earlier, self._read = self._read, {}

        def rebuild(fields: dict[str, Any]) -> Any:
            if name := fields.pop("$streamed", None):
                dtype, shape = fields.pop("dtype"), tuple(fields.pop("shape"))
                self._read[name] = earlier.pop(name) if name in earlier else _mapped(self.folder / name, dtype, shape)
                return Volume(self._read[name], **fields)
            if name := fields.pop("$voxels", None):
                voxels = np.load(self.folder / name)
                (self.folder / name).unlink()
                return Volume(voxels, **fields)
            if "$registration" in fields:
                return Registration.from_dict(fields["$registration"])
            return np.array(fields["$array"]) if "$array" in fields else fields

        message = json.loads(line, object_hook=rebuild)
        for name in list(earlier):
            del earlier[name]
            if not hasattr(os, "O_TEMPORARY"):
                (self.folder / name).unlink()
        return message

    def _overwrite(self, voxels: np.ndarray, earlier: Mapped) -> str:
        self._written = {
            name: array for name, array in earlier.items() if (array.shape, array.dtype) == (voxels.shape, voxels.dtype)
        }
        name = next(iter(self._written), None) or _newName()
        if not self._written:
            self._written[name] = _mapped(self.folder / name, voxels.dtype.str, voxels.shape, os.O_CREAT)
        self._written[name][...] = voxels
        return name


def _mapped(path: Path, dtype: str, shape: tuple[int, ...], flags: int = 0) -> np.ndarray:
    """Windows cannot delete a mapped file. With O_TEMPORARY it does so itself once both sides let go, or are killed."""
    flags |= os.O_RDWR | getattr(os, "O_BINARY", 0) | getattr(os, "O_TEMPORARY", 0)
    with os.fdopen(os.open(path, flags, 0o600), "r+b") as file:
        return np.memmap(file, dtype, "r+", shape=shape)


def _header(volume: Volume) -> dict[str, Any]:
    return {"voxel_to_world": volume.voxel_to_world, "name": volume.name}


def _newName() -> str:
    return uuid.uuid4().hex
