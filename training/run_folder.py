"""The files of one run. Each is replaced whole, so a kill at any moment leaves a run that resumes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from usreg.errors import InputError

from .storage import load, save, write_bytes

WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def open(self, config: dict[str, Any]) -> dict[str, Any] | None:
        """Claim the folder for these settings, and return its checkpoint if it has one."""
        config = json.loads(json.dumps(config))
        if not (self.path / "checkpoint.pt").exists():
            write_bytes(self.path / "config.json", json.dumps(config, indent=1).encode())
            return None
        checkpoint = load(self.path / "checkpoint.pt")
        try:
            earlier = json.loads((self.path / "config.json").read_bytes())
            changed = [name for name in config if earlier[name] != config[name]]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.path}: its config.json is missing or damaged; choose another --out") from None
        if changed:
            raise InputError(f"{self.path}: it holds a run with other {', '.join(changed)}; choose another --out")
        return checkpoint

    def save(self, checkpoint: dict[str, Any], weights: bytes) -> None:
        """The checkpoint goes last: a run that it calls finished has its weights."""
        write_bytes(self.path / WEIGHTS, weights)
        write_bytes(self.path / "validation.json", json.dumps(checkpoint["history"], indent=1).encode())
        save(self.path / "checkpoint.pt", checkpoint)
