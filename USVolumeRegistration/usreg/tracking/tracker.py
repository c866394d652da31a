"""Following the probe from one live image to the next."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Literal

import numpy as np
import torch

from usreg.align.estimation import Estimate, Estimator
from usreg.align.weights import SHIPPED, load_descriptor
from usreg.compute.backend import run_on
from usreg.errors import InputError
from usreg.options import check_filter
from usreg.result import Registration
from usreg.scan.inputs import SequenceSource, VolumeSource, as_frames, as_mask, as_ultrasound, as_volume
from usreg.scan.working_grid import Scan
from usreg.tracking.follower import Follower
from usreg.tracking.frames import one_loop
from usreg.tracking.reference import Reference
from usreg.trust.evidence import Evidence, Unusable
from usreg.volume import Volume
from usreg.weights import identify

HELD = "The last good pose is held."


class Tracker:
    """Registers each new image to a reference: one volume, or the volumes of one heartbeat.

    Where the probe rests in a new view, the tracker learns that view, and so follows it beyond the reference.
    `mask` limits it to a region of the reference. The other options are those of `usreg.register`.
    """

    state: Literal["following", "learning", "lost"] = "lost"
    """After the last update. While it is "learning" a heartbeat, a frame may be trusted or not."""

    def __init__(
        self,
        reference: SequenceSource,
        *,
        filter: str = "bilateral",
        device: str = "auto",
        weights: str | PathLike[str] | None = None,
        mask: VolumeSource | None = None,
    ) -> None:
        check_filter(filter)
        region = as_mask(mask, "reference")
        frames = as_frames(reference, "reference")
        self._scans = one_loop([Scan.of(as_ultrasound(frame, "reference"), region) for frame in frames])
        self._filter, self._device, self._weights = filter, device, weights
        self._followers: dict[torch.device, Follower] = {}
        self._held = np.eye(4)
        self._latest = run_on(device, self._follower)[0]
        self._made_with = identify(weights or SHIPPED), {"filter": filter, "device": device, "mask": mask is not None}

    @property
    def views(self) -> int:
        """How many views it knows, the reference's included."""
        return len(self._latest.map.views)

    def update(self, volume: VolumeSource | Sequence[VolumeSource]) -> Registration:
        """The pose against the reference of a volume, a 2D image, or the first of two simultaneous 2D images.

        If it is not trusted, it is the last pose that was.
        """
        sources: Any = volume if isinstance(volume, list | tuple) else [volume]
        images = [as_volume(source, "live") for source in sources]
        started = time.perf_counter()
        try:
            (centre, estimate, learning), where = run_on(self._device, partial(self._locate, images))
        except InputError as error:  # a scanner sends blank images when it is frozen
            centre, learning, where = self._scans[0].centre, False, "cpu"
            estimate = Estimate(self._held, Evidence(Unusable(0, 0, 0, str(error)), self._scans[0].limit_mm))
        if estimate.verdict.trusted:
            self._held = estimate.moving_to_fixed
        seconds = time.perf_counter() - started
        result = Registration.of(self._held.copy(), estimate.evidence, centre, seconds, where)
        result = result.made_with(self._made_with[0], **self._made_with[1])
        self.state = "learning" if learning else "following" if result.trusted else "lost"
        return result if result.trusted else replace(result, reason=f"{HELD} {result.reason}")

    def _locate(self, images: list[Volume], device: torch.device) -> tuple[np.ndarray, Estimate, bool]:
        self._latest = self._follower(device)
        centre, estimate, learning = self._latest.locate(images)
        # Against one volume, the frame that was found is one of a learned heartbeat, which the caller does not have.
        return centre, estimate.at(frame=0) if len(self._scans) == 1 else estimate, learning

    def _follower(self, device: torch.device) -> Follower:
        if device not in self._followers:
            estimator = Estimator(load_descriptor(self._weights, device), self._filter, device)
            self._followers[device] = Follower(Reference(self._scans, estimator))
        return self._followers[device]
