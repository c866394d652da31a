"""Following the probe from one live volume to the next."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Literal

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
from usreg.tracking.reference import Reference, one_loop
from usreg.tracking.volumes import VolumeFollower
from usreg.trust.evidence import Evidence, Unusable
from usreg.volume import Volume
from usreg.weights import identify

HELD = "The last good pose is held."


class Tracker:
    """Registers each new volume to a reference: one volume, or the volumes of one heartbeat.

    `mask` limits the reference to a region. The other options are those of `usreg.register`.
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
        self._scans = [
            Scan.of(as_ultrasound(frame, "reference"), region) for frame in as_frames(reference, "reference")
        ]
        self._filter, self._device, self._weights = filter, device, weights
        self._followers: dict[torch.device, VolumeFollower] = {}
        self._held = self._latest = np.eye(4)
        run_on(device, self._follower)
        self._made_with = identify(weights or SHIPPED), {"filter": filter, "device": device, "mask": mask is not None}

    def update(self, volume: VolumeSource) -> Registration:
        """The pose of `volume` against the reference. If it is not trusted, it is the last pose that was."""
        volume = as_volume(volume, "live")
        started = time.perf_counter()
        try:
            (centre, estimate, learning), where = run_on(self._device, partial(self._locate, volume))
        except InputError as error:  # a scanner sends blank volumes when it is frozen
            centre, learning, where = self._scans[0].centre, False, "cpu"
            estimate = Estimate(self._held, Evidence(Unusable(0, 0, 0, str(error)), self._scans[0].limit_mm))
        if estimate.verdict.trusted:
            self._held = estimate.moving_to_fixed
        seconds = time.perf_counter() - started
        result = Registration.of(self._held.copy(), estimate.evidence, centre, seconds, where)
        result = result.made_with(self._made_with[0], **self._made_with[1])
        self.state = "learning" if learning else "following" if result.trusted else "lost"
        return result if result.trusted else replace(result, reason=f"{HELD} {result.reason}")

    def _locate(self, volume: Volume, device: torch.device) -> tuple[np.ndarray, Estimate, bool]:
        follower = self._follower(device)
        scan, estimate, near = follower.locate(as_ultrasound(volume, "live"), self._latest)
        if near:
            self._latest = estimate.moving_to_fixed
        if len(self._scans) == 1:  # and not a frame of the heartbeat that was learned
            estimate = estimate.at(frame=0)
        return scan.centre, estimate, follower.learning

    def _follower(self, device: torch.device) -> VolumeFollower:
        if device not in self._followers:
            estimator = Estimator(load_descriptor(self._weights, device), self._filter, device)
            self._followers[device] = VolumeFollower(Reference(one_loop(self._scans), estimator))
        return self._followers[device]
