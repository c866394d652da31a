"""Finished results on disk, each under a fingerprint of everything that it depends on."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from xxhash import xxh3_128

import usreg
from usreg.files.atomic import atomic_write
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

    def fingerprint(self, inputs: Iterable[object]) -> str:
        """Each input is a volume, an array, or a value whose repr says all about it."""
        digest = self._settings.copy()
        for each in inputs:
            for part in (each.voxels, each.voxel_to_world) if isinstance(each, Volume) else (each,):
                if isinstance(part, np.ndarray):
                    digest.update(f"{part.shape} {part.dtype}".encode())
                    digest.update(np.ascontiguousarray(part).data)
                else:
                    digest.update(f"{part!r},".encode())
        return digest.hexdigest()

    def load(self, fingerprint: str) -> list[Registration] | None:
        try:
            return list(map(Registration.from_dict, json.loads((self._folder / f"{fingerprint}.json").read_bytes())))
        except (OSError, ValueError, KeyError, TypeError):  # absent or damaged: it is computed again
            return None

    def save(self, fingerprint: str, results: list[Registration]) -> None:
        """Nothing is kept if the engine has changed during the run, as when training rewrites its weights."""
        if self._dates_now() == self._dates:
            with atomic_write(self._folder / f"{fingerprint}.json") as scratch:
                scratch.write_text(json.dumps([result.to_dict() for result in results]), encoding="utf-8")

    def _dates_now(self) -> list[int]:
        return [path.stat().st_mtime_ns for path in self._engine if path.is_file()]
