"""Following the probe from one live volume to the next."""

from __future__ import annotations

import time
from dataclasses import replace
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
from usreg.scan.sector import Survey, survey
from usreg.scan.working_grid import Scan
from usreg.tracking.beat import BeatGate
from usreg.tracking.reference import Reference
from usreg.trust.evidence import Evidence, Unusable
from usreg.trust.volumes import Mirror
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
        self._prepared: dict[torch.device, Reference] = {}
        self._gate = BeatGate(self._scans[0]) if len(self._scans) == 1 else None
        self._held = self._latest = np.eye(4)
        self._sector: tuple[object, Survey] | None = None
        self._mirror: tuple[object, list[Mirror]] | None = None
        """The geometry of the last volume that was checked against its mirror image, and what that showed."""
        run_on(device, self._reference)
        self._made_with = identify(weights or SHIPPED), {"filter": filter, "device": device, "mask": mask is not None}

    def update(self, volume: VolumeSource) -> Registration:
        """The pose of `volume` against the reference. If it is not trusted, it is the last pose that was."""
        volume = as_volume(volume, "live")
        started = time.perf_counter()
        try:
            scan, estimate, where = self._locate(as_ultrasound(volume, "live"))
        except InputError as error:  # a scanner sends blank volumes when it is frozen, and planes in its 2D modes
            scan, where = self._scans[0], "cpu"
            estimate = Estimate(self._held, Evidence(Unusable(0, 0, 0, str(error)), scan.limit_mm))
        else:
            estimate = self._accept(scan, estimate)
        seconds = time.perf_counter() - started
        result = Registration.of(self._held.copy(), estimate.evidence, scan.centre, seconds, where)
        result = result.made_with(self._made_with[0], **self._made_with[1])
        waiting = result.reason_code == "waiting-for-phase"
        self.state = "following" if result.trusted else "learning" if waiting else "lost"
        return result if result.trusted else replace(result, reason=f"{HELD} {result.reason}")

    def _locate(self, volume: Volume) -> tuple[Scan, Estimate, str]:
        """The sector stays where it was for as long as tracking holds."""
        known = self._sector[1] if self._sector and self._sector[0] == _geometry(volume) else None
        mirror = self._mirror[1] if self._mirror and self._mirror[0] == _geometry(volume) else []

        def job(device: torch.device) -> tuple[Scan, Estimate]:
            reference, scan = self._reference(device), Scan(volume, known or survey(volume)).on(device)
            near = reference.follow(scan, self._latest).adding(*mirror)
            if self._is_near(near):
                return scan, near
            scan = replace(scan, sector=survey(volume))
            return scan, reference.find(scan, self._latest)

        (scan, estimate), where = run_on(self._device, job)
        return scan, estimate, where

    def _is_near(self, estimate: Estimate) -> bool:
        return estimate.is_near or (self._gate is not None and self._gate.is_beating(estimate))

    def _accept(self, scan: Scan, estimate: Estimate) -> Estimate:
        self._sector = (_geometry(scan.volume), scan.sector) if estimate.is_near else None
        if estimate.verdict.trusted and estimate.mirror:
            self._mirror = _geometry(scan.volume), estimate.mirror
        if self._is_near(estimate):
            self._latest = estimate.moving_to_fixed.copy()
        if self._gate is not None:
            estimate = self._gate.filter(estimate)
        if estimate.verdict.trusted:
            self._held = estimate.moving_to_fixed.copy()
        return estimate

    def _reference(self, device: torch.device) -> Reference:
        if device not in self._prepared:
            estimator = Estimator(load_descriptor(self._weights, device), self._filter, device)
            self._prepared[device] = Reference(self._scans, estimator)
        return self._prepared[device]


def _geometry(volume: Volume) -> object:
    return volume.voxels.shape, volume.voxels.dtype, volume.voxel_to_world.tobytes()
