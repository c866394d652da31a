"""What crosses between Slicer and the child: one line of JSON, with voxels in uncompressed files beside it."""

import json
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from usreg import Registration, Volume


def encode(message: dict[str, Any], folder: Path) -> bytes:
    def describe(value: Volume | Registration | np.ndarray) -> dict[str, Any]:
        if isinstance(value, Volume):
            fileName = f"{uuid.uuid4().hex}.npy"
            np.save(folder / fileName, value.voxels)
            return {"$voxels": fileName, "voxel_to_world": value.voxel_to_world, "name": value.name}
        if isinstance(value, Registration):
            return {"$registration": value.to_dict()}
        return {"$array": value.tolist()}

    return json.dumps(message, default=describe).encode() + b"\n"


def decode(line: bytes, folder: Path) -> dict[str, Any]:
    """Read a message, and delete its files."""

    def rebuild(fields: dict[str, Any]) -> Any:
        if "$voxels" in fields:
            path = folder / fields.pop("$voxels")
            voxels = np.load(path)
            path.unlink()
            return Volume(voxels, **fields)
        if "$registration" in fields:
            return Registration.from_dict(fields["$registration"])
        return np.array(fields["$array"]) if "$array" in fields else fields

    return json.loads(line, object_hook=rebuild)
