"""A procedural heart: four chambers, great vessels, walls and valves, with random proportions.

Its frame is in mm, with the mitral valve at the origin and z towards the apex.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_floats
from usreg.compute.grids import sample
from usreg.simulation.tissue import Tissue

# name: (centre, radii, wall)
CHAMBERS = {
    "left atrium": ((0, 0, -20), (27, 24, 22), 3),
    "left ventricle": ((0, 0, 31), (24, 23, 42), 10),
    "right atrium": ((-47, 2, -16), (22, 22, 23), 3),
    "right ventricle": ((-40, 8, 28), (22, 30, 36), 4),
    "sinuses": ((-13, 31, -6), (16, 16, 15), 3),
}
# name: (one end, the other end, radius)
TUBES = {
    "outflow": ((-4, 10, 20), (-13, 31, -6), 10),
    "aorta": ((-13, 31, -6), (-24, 68, -36), 13),
    "appendage": ((18, 8, -16), (38, 27, -2), 7),
    "left vein": ((15, -8, -28), (62, -14, -40), 6),
    "right vein": ((-12, -10, -32), (-50, -30, -52), 6),
    "pulmonary artery": ((-32, 34, 28), (22, 62, -12), 11),
    "venae cavae": ((-54, -55, -18), (-52, 65, -30), 9),
    "front papillary": ((17, 9, 50), (10, 6, 26), 5),
    "back papillary": ((-4, -18, 50), (-3, -11, 27), 5),
}
# scatter, impedance in MRayl, attenuation in dB/mm, Hounsfield units with contrast
MATERIALS = {
    "blood": (0.09, 1.66, 0.05, 350),
    "muscle": (1.0, 1.72, 0.22, 100),
    "valve": (2.8, 1.85, 0.3, 110),
    "fat": (0.9, 1.42, 0.25, -80),
    "lung": (1.6, 0.9, 2.5, -800),
    "calcium": (5.0, 3.5, 3.0, 900),
}


@dataclass(frozen=True)
class Heart:
    seed: int
    contraction: float = 0.0
    """0 at end-diastole, 1 at end-systole."""
    mitral_opening: float = 0.0
    aortic_opening: float = 0.0

    def at(self, phase: float, vigour: float = 1.0) -> "Heart":
        """This heart at a `phase` of its beat: 0 and 1 are end-diastole, and 0.38 is end-systole."""

        def curve(times: tuple[float, ...], values: tuple[float, ...]) -> float:
            position = np.interp(phase % 1, times, np.arange(len(times)))
            eased = np.floor(position) + (1 - np.cos(np.pi * (position % 1))) / 2
            return float(np.interp(eased, np.arange(len(times)), values))

        return replace(
            self,
            contraction=vigour * curve((0, 0.38, 0.68, 0.82, 1), (0, 1, 0.25, 0.2, 0)),
            mitral_opening=curve((0, 0.42, 0.55, 0.75, 0.88, 1), (0, 0, 1, 0.45, 0.8, 0)),
            aortic_opening=curve((0, 0.04, 0.12, 0.3, 0.38, 1), (0, 0, 1, 0.9, 0, 0)),
        )

    def tissue(self, points: Tensor) -> Tissue:
        properties, texture = self._properties(points)
        return Tissue(properties[0] * texture.mul(0.55).exp(), properties[1], properties[2])

    def hounsfield(self, points: Tensor) -> Tensor:
        return self._properties(points)[0][3]

    def at_rest(self, points: Tensor) -> Tensor:
        """Where the tissue at (n, 3) points lies at any phase, in a heart of this size but of standard shape."""
        rng = np.random.default_rng([self.seed, 1])
        size = rng.uniform(0.85, 1.15)
        return self._at_rest(points / size, rng).T * size

    def _properties(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(..., 3) -> the four columns of MATERIALS as (4, ...), and the tissue's own texture (...)."""
        rng = np.random.default_rng([self.seed, 1])
        flat = self._at_rest(points.reshape(-1, 3) / rng.uniform(0.85, 1.15), rng)
        noise = to_floats(rng.standard_normal((1, 1, 40, 40, 40)), points.device)
        texture = sample(noise, flat.T[None], step=rng.uniform(5.5, 8))[0, 0]
        table = np.array(list(MATERIALS.values()), dtype=float)
        table[:, 0] *= rng.uniform(0.7, 1.4, len(table))
        columns = dict(zip(MATERIALS, to_floats(table, points.device)[..., None], strict=True))
        mixture = columns["fat"]
        for name, distance in self._layers(flat, texture, rng):
            mixture = torch.lerp(mixture, columns[name], (0.5 - distance / 1.2).clamp_(0, 1))
        return mixture.view(4, *points.shape[:-1]), texture.view(points.shape[:-1])

    def _at_rest(self, points: Tensor, rng: np.random.Generator) -> Tensor:
        """(n, 3) -> (3, n): where each point lies in the relaxed heart of standard shape."""
        waves = to_floats(rng.normal(0, 1 / 26, (8, 3)), points.device)
        offsets = to_floats(rng.uniform(0, 2 * np.pi, (8, 1)), points.device)
        bends = to_floats(rng.normal(0, 1.7, (3, 8)), points.device)
        x, y, z = points.T + bends @ torch.sin(waves @ points.T + offsets)
        near_axis = self.contraction * torch.exp(-((x + 12) ** 2 + y**2) / 75**2)
        descent = rng.uniform(7, 10) * near_axis * torch.exp(-(((z - 5) / 38) ** 2))
        squeeze = 1 + 0.16 * near_axis * torch.exp(-(((z - 42) / 30) ** 2))
        return torch.stack([x * squeeze, y * squeeze, z - descent])

    def _layers(self, points: Tensor, texture: Tensor, rng: np.random.Generator) -> list[tuple[str, Tensor]]:
        """Materials in painting order, each with the signed distance to its surface in mm."""

        def near(place: tuple[int, ...], spread: float = 2.5) -> Tensor:
            return to_floats(rng.normal(place, spread)[:, None], points.device)

        to, walls, centres = {}, {}, {}
        for name, (centre, radii, wall) in CHAMBERS.items():
            centres[name], walls[name] = near(centre), wall * rng.uniform(0.8, 1.3)
            to[name] = _ellipsoid(points - centres[name], np.multiply(radii, rng.uniform(0.85, 1.18, 3)))
        for name, (start, end, radius) in TUBES.items():
            to[name] = distance_to_segment(points, near(start), near(end, 4)) - radius * rng.uniform(0.8, 1.2)
            walls[name] = 2.5

        def union(*names: str) -> tuple[Tensor, Tensor]:
            cavity, outside = to[names[0]], to[names[0]] - walls[names[0]]
            for name in names[1:]:
                cavity, outside = torch.minimum(cavity, to[name]), torch.minimum(outside, to[name] - walls[name])
            return cavity, outside

        right, right_wall = union("right atrium", "right ventricle", "pulmonary artery", "venae cavae")
        atrium, atrium_wall = union("left atrium", "appendage", "left vein", "right vein")
        root, root_wall = union("sinuses", "outflow", "aorta")
        ventricle, ventricle_wall = union("left ventricle")
        trabeculae = texture * (points[2] / 25).clamp(0, 2.5)
        ventricle = ventricle + trabeculae + 3 * self.contraction * (points[2] / 20).clamp(0, 1)
        left = torch.minimum(torch.maximum(atrium, -root_wall), torch.minimum(ventricle, root))
        left_wall = torch.minimum(torch.minimum(atrium_wall, root_wall), ventricle_wall)
        blood = torch.minimum(left, torch.maximum(right + trabeculae, -left_wall))
        outline = torch.minimum(left_wall, right_wall)

        def valve(centre: Tensor, flow: tuple[float, ...], radius: float, opening: float, cavity: Tensor) -> Tensor:
            axis = torch.nn.functional.normalize(
                near((0, 0, 0), 0.1) + to_floats(np.c_[list(flow)], points.device), dim=0
            )
            offset = points - centre
            along = (offset * axis).sum(0)
            across = (offset.square().sum(0) - along**2).clamp(min=0).sqrt()
            sag = (rng.uniform(4, 8) + 14 * opening) * (1 - across / radius).clamp(min=0)
            sheet = torch.maximum((along - sag).abs() - 1.0 - 0.6 * opening, 0.6 * radius * opening - across - 1)
            return torch.maximum(sheet, torch.maximum(across - 1.25 * radius, cavity - 2))

        valves = [
            valve(near((0, 0, -3), 1), (0, 0, 1), 18, self.mitral_opening, torch.minimum(atrium, ventricle)),
            valve(near((-44, 4, 2), 1), (0.1, 0.1, 1), 18, self.mitral_opening, torch.maximum(right, -left_wall)),
            valve(centres["sinuses"] + near((2, -4, 4), 1), (-0.25, 0.7, -0.66), 13, self.aortic_opening, root),
        ]
        chest = _ellipsoid(points - near((-15, 5, 0)), rng.uniform((70, 75, 110), (95, 110, 140)))
        nodule = _ellipsoid(points - near((8, 12, 0), 8), rng.uniform(1.5, 4.5, 3))
        return [
            ("lung", torch.maximum(-chest, 6 - outline)),
            ("valve", outline - 1.5),  # the pericardium is as bright
            ("muscle", outline),
            ("blood", blood),
            ("muscle", torch.minimum(to["front papillary"], to["back papillary"])),
            *(("valve", distance) for distance in valves),
            ("calcium", torch.maximum(nodule, -blood - 3)),
        ]


def _ellipsoid(offsets: Tensor, radii: np.ndarray) -> Tensor:
    scaled = offsets / to_floats(radii[:, None], offsets.device)
    return (scaled.square_().sum(0).sqrt_() - 1) * float(radii.prod() ** (1 / 3))


def distance_to_segment(points: Tensor, start: Tensor, end: Tensor) -> Tensor:
    """(3, n) points and (3, 1) ends -> (n,)."""
    offsets, axis = points - start, end - start
    along = (axis.T @ offsets / axis.square().sum()).clamp_(0, 1)
    return offsets.addcmul_(axis, along, value=-1).square_().sum(0).sqrt_()
