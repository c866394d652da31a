"""Finished results on disk, each under a fingerprint of everything that it depends on."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from xxhash import xxh3_128

import usreg
from usreg.files.atomic import atomic_write
from usreg.recordings import Recordings
from usreg.result import Registration
from usreg.volume import Volume

PACKAGE = Path(usreg.__file__).parent


class Records:
    """Fingerprints are of contents: a file's date and size miss a change to the data file beside a header."""

    def __init__(self, folder: Path, options: dict[str, Any]) -> None:
        self._folder = folder / ".usreg-records"
        shipped = sorted(path for path in PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        self._engine: list[Path] = [*shipped, *filter(None, [options["weights"]])]
        self._dates = self._dates_now()
        settings = sorted({**options, "weights": bool(options["weights"])}.items())
        self._settings = xxh3_128(f"{settings} {torch.__version__} {np.__version__}".encode())
        for path in filter(Path.is_file, self._engine):
            self._settings.update(xxh3_128(path.read_bytes()).digest())

    def fingerprint(self, recordings: Recordings, row_options: dict[str, Any]) -> str:
        digest = self._settings.copy()
        digest.update(f"{recordings.paired} {len(recordings.fixed.frames)} {sorted(row_options)}".encode())
        digest.update(np.asarray(row_options.get("initial", 0)).tobytes())
        masks = [option for option in row_options.values() if isinstance(option, Volume)]
        for volume in (*recordings.fixed.frames, *recordings.moving.frames, *masks):
            digest.update(f"{volume.voxels.shape} {volume.voxels.dtype} {volume.voxel_to_world.tolist()}".encode())
            digest.update(np.ascontiguousarray(volume.voxels).data)
        return digest.hexdigest()

    def load(self, fingerprint: str) -> Registration | None:
        try:
            return Registration.from_dict(json.loads((self._folder / f"{fingerprint}.json").read_bytes()))
        except (OSError, ValueError, KeyError, TypeError):  # absent or damaged: it is computed again
            return None

    def save(self, fingerprint: str, result: Registration) -> None:
        """Nothing is kept if the engine has changed during the run, as when training rewrites its weights."""
        if self._dates_now() == self._dates:
            with atomic_write(self._folder / f"{fingerprint}.json") as scratch:
                scratch.write_text(json.dumps(result.to_dict()), encoding="utf-8")

    def _dates_now(self) -> list[int]:
        return [path.stat().st_mtime_ns for path in self._engine if path.is_file()]
