"""The files of one run. Each is replaced whole, so a kill at any moment leaves a run that resumes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from usreg.errors import InputError

from .storage import load, save, write_bytes

WEIGHTS = "weights.safetensors"
SPLIT = "split.json"
LATER_OPTIONS: dict[str, dict[str, Any]] = {
    "descriptor": {"quick": False},
    "thesis": {"passes": 1, "muon": False},
    "slices": {"passes": 1, "stages": 4, "fresh": False},
}
"""By network: options that the runs of the first release lack, with the values that those runs had."""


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
            earlier = self._config()
            changed = [name for name in config if earlier[name] != config[name]]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.path}: its config.json is missing or damaged; choose another --out") from None
        if changed:
            raise InputError(f"{self.path}: it holds a run with other {', '.join(changed)}; choose another --out")
        return checkpoint

    def finished(self) -> tuple[dict[str, Any], list[str]]:
        """The settings of a run that has ended, and the patients that it held out."""
        try:
            return self._config(), list(map(str, json.loads((self.path / SPLIT).read_bytes())["held_out"]))
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.path}: it holds no finished run, with config.json and {SPLIT}") from None

    def _config(self) -> dict[str, Any]:
        config = json.loads((self.path / "config.json").read_bytes())
        return config | {"options": LATER_OPTIONS.get(config["network"], {}) | config["options"]}

    def save(self, checkpoint: dict[str, Any], weights: bytes) -> None:
        """The checkpoint goes last: a run that it calls finished has its weights."""
        write_bytes(self.path / WEIGHTS, weights)
        write_bytes(self.path / "validation.json", json.dumps(checkpoint["history"], indent=1).encode())
        save(self.path / "checkpoint.pt", checkpoint)
