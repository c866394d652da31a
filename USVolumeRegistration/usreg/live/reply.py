"""What is sent for each image."""

import json
from dataclasses import dataclass

import numpy as np

from usreg.live.messages import pack_text, pack_transform
from usreg.live.wire import stamped
from usreg.result import Registration


@dataclass(frozen=True, eq=False)
class Reply:
    """A verdict, with a pose only if it is trusted."""

    reason_code: str
    reason: str
    probe_to_reference: np.ndarray | None = None
    expected_error_mm: float | None = None
    state: str = "lost"

    @classmethod
    def of(cls, result: Registration, state: str) -> "Reply":
        if not result.trusted:  # its matrix is that of an earlier image
            return cls(result.reason_code, result.reason, state=state)
        return cls(result.reason_code, result.reason, result.moving_to_fixed, result.expected_error_mm, state)

    @property
    def trusted(self) -> bool:
        return self.probe_to_reference is not None

    def pack(self, timestamp: int, reference_to_ct: np.ndarray | None) -> bytes:
        """The verdict goes last, so that "trusted" never stands beside a pose from before the probe was lost."""
        messages = []
        if self.probe_to_reference is not None:
            messages.append(pack_transform("ProbeToReference", self.probe_to_reference))
            if reference_to_ct is not None:
                messages.append(pack_transform("ProbeToCT", reference_to_ct @ self.probe_to_reference))
        verdict = {
            name: getattr(self, name) for name in ("trusted", "reason_code", "reason", "expected_error_mm", "state")
        }
        messages.append(pack_text("ProbeVerdict", json.dumps(verdict)))
        return b"".join(stamped(message, timestamp) for message in messages)
