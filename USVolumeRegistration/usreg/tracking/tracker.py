"""Following the probe from one live volume to the next."""

from __future__ import annotations

import time
from dataclasses import replace
from os import PathLike

import numpy as np
import torch

from usreg.backend import run_on
from usreg.errors import NoEchoError
from usreg.estimation import Estimate, Estimator
from usreg.inputs import SequenceSource, VolumeSource, as_frames, as_ultrasound, as_volume
from usreg.options import check_filter
from usreg.result import Registration
from usreg.sector import Survey, survey
from usreg.tracking.beat import BeatGate
from usreg.tracking.reference import Reference
from usreg.verdict import Verdict
from usreg.volume import Volume
from usreg.weights import load_descriptor
from usreg.working_grid import Scan

HELD = "The last good pose is held."


class Tracker:
    """Registers each new volume to a reference: one volume, or the volumes of one heartbeat.

    `mask` limits the reference to a region. The other options are those of `usreg.register`.
    """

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
        self._scans = [Scan.of(frame, "reference", mask) for frame in as_frames(reference, "reference")]
        self._filter, self._device, self._weights = filter, device, weights
        self._prepared: dict[torch.device, Reference] = {}
        self._gate = BeatGate(self._scans[0]) if len(self._scans) == 1 else None
        self._held = self._latest = np.eye(4)
        self._sector: tuple[object, Survey] | None = None
        self._not_mirrored: object = None
        """The geometry of the last trusted volume. Under any other, only a search can rule out a mirror image."""
        run_on(device, self._reference)

    def update(self, volume: VolumeSource) -> Registration:
        """The pose of `volume` against the reference. If it is not trusted, it is the last pose that was."""
        volume = as_volume(volume, "live")
        started = time.perf_counter()
        try:
            scan, estimate, where = self._locate(as_ultrasound(volume, "live"))
        except NoEchoError as error:  # a scanner sends blank volumes when it is frozen or the probe is out
            signs = dict.fromkeys(("overlap", "similarity", "similarity_before"), 0.0)
            blank = Estimate(self._held.copy(), signs, Verdict(False, f"{HELD} {error}", self._scans[0].side_mm))
            return blank.report(self._scans[0], time.perf_counter() - started, "cpu")
        self._sector = (_geometry(scan.volume), scan.sector) if estimate.is_near else None
        if estimate.verdict.trusted:
            self._not_mirrored = _geometry(scan.volume)
        return self._accept(estimate).report(scan, time.perf_counter() - started, where)

    def _locate(self, volume: Volume) -> tuple[Scan, Estimate, str]:
        """The sector stays where it was for as long as tracking holds."""
        known = self._sector[1] if self._sector and self._sector[0] == _geometry(volume) else None

        def job(device: torch.device) -> tuple[Scan, Estimate]:
            reference, scan = self._reference(device), Scan(volume, known or survey(volume)).on(device)
            near = reference.follow(scan, self._latest)
            if self._is_near(near) and (near.is_sure or self._not_mirrored == _geometry(volume)):
                return scan, near
            scan = replace(scan, sector=survey(volume))
            return scan, reference.find(scan, self._latest)

        (scan, estimate), where = run_on(self._device, job)
        return scan, estimate, where

    def _is_near(self, estimate: Estimate) -> bool:
        return estimate.is_near or (self._gate is not None and self._gate.is_beating(estimate))

    def _accept(self, estimate: Estimate) -> Estimate:
        if self._is_near(estimate):
            self._latest = estimate.moving_to_fixed.copy()
        if self._gate is not None:
            estimate = self._gate.filter(estimate)
        if estimate.verdict.trusted:
            self._held = estimate.moving_to_fixed.copy()
            return estimate
        verdict = estimate.verdict._replace(reason=f"{HELD} {estimate.verdict.reason}")
        return replace(estimate, moving_to_fixed=self._held.copy(), verdict=verdict)

    def _reference(self, device: torch.device) -> Reference:
        if device not in self._prepared:
            estimator = Estimator(load_descriptor(self._weights, device), self._filter, device)
            self._prepared[device] = Reference(self._scans, estimator)
        return self._prepared[device]


def _geometry(volume: Volume) -> object:
    return volume.voxels.shape, volume.voxels.dtype, volume.voxel_to_world.tobytes()
