"""Finished results on disk, each under a fingerprint of everything that it depends on."""

import hashlib
import json
from pathlib import Path
from typing import Any

import usreg
from usreg.backend import CPU
from usreg.files import atomic_write
from usreg.result import Registration
from usreg.volume import Volume
from usreg.weights import SHIPPED, load_descriptor


class Records:
    """Fingerprints are of contents: a file's date and size miss a change to the data file beside a header."""

    def __init__(self, folder: Path, options: dict[str, Any]) -> None:
        self._folder = folder / ".usreg-records"
        self._settings = hashlib.sha256(repr(sorted({**options, "weights": None}.items())).encode())
        weights = options["weights"] or SHIPPED
        load_descriptor(weights, CPU)  # bad weights stop the run here, and do not fail each pair
        self._settings.update(weights.read_bytes())
        self._settings.update(usreg.__version__.encode())

    def fingerprint(self, *volumes: Volume) -> str:
        """The voxels must be contiguous."""
        digest = self._settings.copy()
        for volume in volumes:
            digest.update(f"{volume.voxels.shape} {volume.voxels.dtype} {volume.voxel_to_world.tolist()}".encode())
            digest.update(volume.voxels.data)
        return digest.hexdigest()

    def load(self, fingerprint: str) -> Registration | None:
        try:
            return Registration.from_dict(json.loads((self._folder / f"{fingerprint}.json").read_bytes()))
        except (OSError, ValueError, KeyError, TypeError):  # absent or damaged: it is computed again
            return None

    def save(self, fingerprint: str, result: Registration) -> None:
        with atomic_write(self._folder / f"{fingerprint}.json") as scratch:
            scratch.write_text(json.dumps(result.to_dict()), encoding="utf-8")
