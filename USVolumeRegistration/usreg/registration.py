"""Registering one ultrasound volume to another."""

from __future__ import annotations

import time
from os import PathLike

import numpy as np
import torch
from torch import Tensor

from usreg import pipeline, working_grid
from usreg.backend import run_on, to_array, to_floats
from usreg.filters.bilateral_grid import SIGMA_DOMAIN_MM
from usreg.inputs import MatrixSource, VolumeSource, as_matrix, as_ultrasound, as_volume
from usreg.network import WIDEST_SIGMA
from usreg.options import check_filter
from usreg.result import Registration
from usreg.sector import survey
from usreg.verdict import judge
from usreg.volume import Volume
from usreg.weights import load_descriptor


def register(
    fixed: VolumeSource,
    moving: VolumeSource,
    *,
    filter: str = "bilateral",
    device: str = "auto",
    weights: str | PathLike[str] | None = None,
    initial: MatrixSource | None = None,
    fixed_mask: VolumeSource | None = None,
    moving_mask: VolumeSource | None = None,
    search: bool = True,
) -> Registration:
    """Find the rigid motion that lays `moving` over `fixed`, at any rotation, and judge it."""
    check_filter(filter)
    volumes = [as_ultrasound(fixed, "fixed"), as_ultrasound(moving, "moving")]
    masks = [
        m if m is None else as_volume(m, f"{role} mask") for m, role in ((fixed_mask, "fixed"), (moving_mask, "moving"))
    ]
    guess = np.eye(4) if initial is None else as_matrix(initial)
    started = time.perf_counter()
    surveys = [survey(volume) for volume in volumes]
    layout = working_grid.plan(volumes, surveys)
    to_world = [working_grid.grid_to_world(v, s, layout) for v, s in zip(volumes, surveys, strict=True)]

    def job(target: torch.device):
        grids = [working_grid.resample(v, s, layout, target) for v, s in zip(volumes, surveys, strict=True)]
        grids = [
            g if m is None else working_grid.restrict(g, w, m) for g, w, m in zip(grids, to_world, masks, strict=True)
        ]
        levels = pipeline.levels_of(torch.stack(grids))
        sigma = round(min(SIGMA_DOMAIN_MM / (2 * layout.spacing_mm), WIDEST_SIGMA), 1)
        features = pipeline.describe(levels, load_descriptor(weights, target), filter, sigma) if search else None
        start = to_floats(np.linalg.inv(guess @ to_world[1]) @ to_world[0], target)
        for effort in (pipeline.QUICK, pipeline.THOROUGH):
            pose, signs = _read(*pipeline.search(levels, features, start, effort))
            signs["effort"] = effort.queries
            verdict = judge(signs, layout.spacing_mm)
            if verdict.trusted:
                break
        return pose, signs, verdict

    (pose, signs, verdict), where = run_on(device, job)
    matrix = to_world[0] @ np.linalg.inv(to_world[1] @ pose)
    centre = volumes[1].voxel_to_world @ [*surveys[1].centre[::-1], 1]
    return Registration(
        matrix,
        *verdict,
        rotation_deg=float(np.degrees(np.arccos(np.clip((np.trace(matrix) - 2) / 2, -1, 1)))),
        shift_mm=float(np.linalg.norm(matrix @ centre - centre)),
        overlap=signs["overlap"],
        similarity_before=signs["similarity_before"],
        similarity_after=signs["similarity"],
        seconds=time.perf_counter() - started,
        device=where,
        signs=signs,
    )


def _read(pose: Tensor, signs: dict[str, Tensor]) -> tuple[np.ndarray, dict[str, float]]:
    stiffness = signs.pop("constraint")
    values = to_array(torch.cat([pose.flatten(), stiffness.flatten(), torch.stack(list(signs.values()))])).astype(float)
    matrix = values[:16].reshape(4, 4)
    left, _, right = np.linalg.svd(matrix[:3, :3])
    matrix[:3, :3] = left @ right
    shared, whole = values[16:160].reshape(2, 2, 6, 6).transpose(1, 0, 2, 3)
    ratio = np.linalg.eigvals(np.linalg.solve(whole + 1e-6 * np.eye(6), shared)).real.min(1).mean()
    return matrix, {**dict(zip(signs, values[160:].tolist(), strict=True)), "constraint": float(ratio)}


def warm_up(device: str = "auto") -> None:
    """Load the weights and run each kernel once, so that the first real registration is as quick as the rest."""
    volume = Volume(np.random.default_rng(0).integers(1, 255, (48, 48, 48), np.uint8), np.eye(4))
    register(volume, volume, device=device)
