"""A reference of one volume or one heartbeat, prepared once, and new volumes found in it at the matching phase."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from usreg.align import pipeline
from usreg.align.estimation import Estimate, Estimator
from usreg.align.patches import FLAT, Image, tiles
from usreg.align.pipeline import PATCH_SIDE, QUICK, Fine
from usreg.align.refinement import refine, similarity
from usreg.align.signs import pack, unpack
from usreg.compute import rigid
from usreg.compute.backend import to_array, to_floats, to_tensor
from usreg.compute.grids import lattice
from usreg.errors import InputError
from usreg.scan import working_grid
from usreg.scan.inputs import check_one_grid
from usreg.scan.working_grid import COVERED, Scan
from usreg.trust.evidence import Evidence, Frames
from usreg.trust.volumes import USUAL_SWAY, VolumeFit

MOST_FRAMES = 128
BLENDED_UP_TO = 24
"""A beat of no more frames than this gets a blend between each two, since live frames fall between them."""
PHASE_PATCHES = 64
SMALL_MOVE, SETTLED = 0.6, 0.2
"""In working voxels. After a longer move, or a longer last step, the phase and the pose are found again."""
MOST_ROUNDS = 4
LEAST_SWAY = 2.0


class Reference:
    def __init__(self, scans: Sequence[Scan], estimator: Estimator) -> None:
        first = scans[0].volume
        if len(scans) > MOST_FRAMES:
            raise InputError(f"{first.name}: {len(scans)} frames; give one heartbeat, at most {MOST_FRAMES} frames")
        check_one_grid([scan.volume for scan in scans])
        widest = max(scans, key=lambda scan: scan.sector.cubic_mm)
        self.scans = [replace(scan, sector=widest.sector) for scan in scans]
        self.estimator = estimator
        self.layout = working_grid.plan([first], [widest.sector])
        self.to_world = widest.to_world(self.layout)

        grids = torch.stack([scan.grid(self.layout, estimator.device) for scan in self.scans])
        self.typical = int((grids[:, 0] - grids[:, 0].mean(0)).abs().sum((1, 2, 3)).argmin())
        self.table = _PhaseTable(grids) if len(grids) > 1 else None
        self.phases_a_frame = 2 if 3 < len(grids) <= BLENDED_UP_TO else 1
        if self.phases_a_frame == 2:
            grids = torch.stack([grids, (grids + grids.roll(-1, 0)) / 2], 1).flatten(0, 1)
        self.phases = Fine.of(grids, QUICK.fine_patches)
        self.sway = self._measure_sway()

    def find(self, scan: Scan, guess: np.ndarray) -> Estimate:
        """Search at any rotation."""
        scan = scan.on(self.estimator.device)
        typical = self.scans[self.typical]
        if self.table is None:
            return self.estimator.estimate(typical, scan, guess)
        # Against another phase even the right pose is loose, so a quick one is judged only once the phase is matched.
        quick, live = self.estimator.attempt([typical, scan], [guess], QUICK), self._prepare(scan)
        found = self._at_its_phase(scan, live, quick)
        if found.is_clear:
            return found
        if (confirmed := self.estimator.confirm(quick, typical, scan, guess)) is not quick:
            found = self._at_its_phase(scan, live, confirmed)
        return self.estimator.unless_mirrored(found, self.scans[int(found.evidence.frames.frame or 0)], scan)

    def _at_its_phase(self, scan: Scan, live: Fine, found: Estimate) -> Estimate:
        """The pose leans towards the typical frame's phase, so each frame gets its own before they are compared."""
        to_world, device = scan.to_world(self.layout), self.estimator.device
        start = to_floats(np.linalg.inv(found.moving_to_fixed @ to_world) @ self.to_world, device)
        frames = self.phases.patches.take(slice(None, None, self.phases_a_frame))
        poses, fits = refine(frames, live.others, start.expand(len(self.scans), 4, 4), 4)
        best = to_array(poses[similarity(fits).argmax()])
        near = self._follow(live, to_world, best).adding(*found.evidence.further)
        return near.with_fit(similarity_before=found.fit.similarity_before)

    def follow(self, scan: Scan, guess: np.ndarray) -> Estimate:
        """Refine a pose that is within a few millimetres."""
        to_world = scan.to_world(self.layout)
        return self._follow(self._prepare(scan), to_world, np.linalg.inv(guess @ to_world) @ self.to_world)

    def _prepare(self, scan: Scan) -> Fine:
        return Fine.of(scan.grid(self.layout, self.estimator.device)[None], QUICK.fine_patches)

    def _follow(self, live: Fine, to_world: np.ndarray, pose: np.ndarray) -> Estimate:
        device, readings = self.estimator.device, []
        for _ in range(MOST_ROUNDS):  # the phase and the pose each sharpen the other, so they are found in turn
            reading = unpack(pack(*self._step(live, to_floats(pose, device))))
            readings.append(reading)
            travel, pose = rigid.embed(to_floats(reading.pose - pose), pipeline.RADIUS).norm(), reading.pose
            if travel < SMALL_MOVE and reading.signs["last_step"] < SETTLED:
                break
        reading.signs["similarity_before"] = readings[0].signs["similarity_before"]
        frames = Frames(frame=float(np.nan_to_num(reading.signs.pop("frame"))))
        fit = VolumeFit(spacing_mm=self.layout.spacing_mm, sway=self.sway, **reading.signs)
        matrix = self.to_world @ np.linalg.inv(to_world @ reading.pose)
        return Estimate(matrix, Evidence(fit, self.scans[0].limit_mm, frames=frames))

    def _measure_sway(self) -> float:
        """How far this heart seems to move for each voxel by which it deforms, from frames an eighth of a beat apart.

        A zoomed view of the aortic root sways several times as much as a view of the whole heart.
        """
        frames, device = len(self.scans), self.estimator.device
        gap, ratios = max(round(frames / 8), 1), []
        for first in range(0, frames if frames > 3 else 0, gap):
            pair = to_tensor(np.array([first, (first + gap) % frames]), device) * self.phases_a_frame
            pose, signs = unpack(pack(*pipeline.settle(self.phases.take(pair), rigid.identity(4, device), 8)))
            if signs["deformation"] > 0.15:
                travel = self.scans[0].gap_mm(self.to_world @ pose @ np.linalg.inv(self.to_world), np.eye(4))
                ratios.append(travel / self.layout.spacing_mm / signs["deformation"])
        return max(*ratios, LEAST_SWAY) if ratios else USUAL_SWAY

    def _step(self, live: Fine, pose: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        phase = self._phase(live, pose)
        pose, signs = pipeline.settle(self.phases.take(phase).join(live), pose, 2)
        return pose, signs | {"frame": phase[0] / self.phases_a_frame}

    def _phase(self, live: Fine, pose: Tensor) -> Tensor:
        if self.table is None:
            return torch.zeros(1, dtype=torch.long, device=pose.device)
        frame, towards = self.table.nearest(live.others, pose)
        return frame if self.phases_a_frame == 1 else (2 * frame + towards) % len(self.phases.inside)


class _PhaseTable:
    """The patches that change most over the beat, in every frame."""

    def __init__(self, grids: Tensor) -> None:
        sparse = grids[:, :, ::2, ::2, ::2]
        valid = (sparse[:, 1] > COVERED).all(0)
        grey = (sparse[:, 0] / sparse[:, 1]).where(valid, 0)
        grey, valid = tiles(grey[None], PATCH_SIDE, 0)[0], tiles(valid[None, None].float(), PATCH_SIDE, 0)[0]
        chosen = grey.var(1).sum(-1).topk(min(PHASE_PATCHES, len(grey))).indices
        points = lattice(sparse.shape[2:], 2, grids.device).permute(3, 0, 1, 2) - 0.5
        self.points = tiles(points[None], PATCH_SIDE, 0)[0, chosen].transpose(0, 1).flatten(1)[None]
        self.valid = valid[chosen, 0]
        self.grey = (grey[chosen] - grey[chosen].mean((1, 2), keepdim=True)) * valid[chosen]
        self.squares = self.grey.square()
        self.likeness = torch.stack([self._scores(frame.clone()) for frame in self.grey.unbind(1)])

    def nearest(self, image: Image, pose: Tensor) -> tuple[Tensor, Tensor]:
        """(1,) each: the frame most like the image, and -1 or 1 if the image lies midway to a neighbour, else 0.

        A blend has less noise, and would always score higher than a frame. The image is taken to lie between two
        frames if it is more like the second than the first frame itself is, by more than it prefers the first.
        """
        scores = self._scores(image.at(pose[None], self.points).view_as(self.valid))
        best = scores.argmax(0, keepdim=True)
        usual = self.likeness[best][0]
        usual = usual * (scores.sum() - scores[best]) / (usual.sum() - usual[best]).clamp(min=1e-3)
        usual = torch.minimum(usual, 0.97 * scores[best])  # so that a near tie always means midway
        sides = torch.cat([best - 1, best + 1]) % len(scores)
        pull, side = (2 * scores[sides] - usual[sides] - scores[best]).max(0, keepdim=True)
        return best, (2 * side - 1) * (pull > 0)

    def _scores(self, seen: Tensor) -> Tensor:
        """(frames,): how well each frame's patches correlate with `seen`, which is overwritten."""
        valid = (seen * 0 + self.valid).nan_to_num_(0)
        count = valid.sum(1, keepdim=True) + 1e-3
        seen = seen.nan_to_num_(0).mul_(valid)
        seen = (seen - seen.sum(1, keepdim=True) / count) * valid
        total, shared = (self.grey @ torch.stack([valid, seen], 2)).unbind(2)
        own = ((self.squares @ valid[..., None])[..., 0] - total**2 / count).clamp(min=0)
        correlation = shared * ((own + FLAT * count) * (seen.square().sum(1, keepdim=True) + FLAT * count)).rsqrt()
        return (count * correlation).sum(0)
