"""A picture of ultrasound in a CT: the CT's contours on the ultrasound, beside the CT in the probe's own planes."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageColor, ImageDraw

from usreg.compute.backend import to_array, to_floats
from usreg.compute.grids import blur
from usreg.compute.settings import plain_torch
from usreg.reports.contour_level import FAT_EDGE_HU, contour_level
from usreg.reports.drawing import AMBER, BLUE, FAINT, GREEN, PAPER, TEXT, YELLOW, scale_bar, white_of, write_line
from usreg.result import Registration
from usreg.scan.probe import Probe, find_probe
from usreg.scan.resample import resample
from usreg.volume import Volume

_WIDTH, _GAP, _MARGIN, _LINE, _LETTERS = 1136, 8, 20, 30, 19
_WINDOW_HU = (-200.0, 600.0)
_LUNG_HU = -450
_BLUR_MM = 1.2
"""Of the CT before its contours are traced, which noise would otherwise fray."""


class _Cut(NamedTuple):
    """One plane through both images, as [row, column]."""

    title: str
    grey: np.ndarray
    units: np.ndarray
    sector: np.ndarray


def draw_fusion(echoes: Sequence[Volume], ct: Volume, result: Registration) -> Image.Image:
    """`echoes` is a volume, a 2D image, or the two of a biplane view. The probe is at the top.

    A volume has three planes, with the CT below each. A 2D image has the CT beside it.
    """
    probes = [find_probe(echo) for echo in echoes]
    flat = probes[0].flat
    side = (_WIDTH - 2 * _MARGIN - _GAP) // 2 if flat else (_WIDTH - 2 * _MARGIN - 2 * _GAP) // 3
    mm_per_pixel = 1.1 * max(map(_extent_mm, probes)) / side
    height = min(round(1.1 * max(probe.far_mm for probe in probes) / mm_per_pixel), side)
    cuts = [
        _Cut(
            title or (f"plane {number}" if len(echoes) > 1 else ""),
            resample(echo, plane).voxels[0] / white_of(echo),
            resample(ct, plane, result).voxels[0].astype(np.float32),
            _in_sector(probe, plane),
        )
        for number, (echo, probe) in enumerate(zip(echoes, probes, strict=True), 1)
        for title, plane in _planes(probe, echo, (height, side), mm_per_pixel).items()
    ]
    level = contour_level(np.concatenate([cut.units[cut.sector] for cut in cuts]))

    verdict = textwrap.wrap(f"Not trusted. {result.reason}", 115) if not result.trusted else []
    across, down = side + _GAP, _LINE + height + _GAP
    foot = _MARGIN + (len(cuts) if flat else 2) * down + _GAP
    picture = Image.new("RGB", (_WIDTH, foot + _LINE * (1 + max(len(verdict), 1)) + _MARGIN - _GAP), PAPER)
    draw = ImageDraw.Draw(picture)
    for number, cut in enumerate(cuts):
        smooth = _smoothed(cut.units, _BLUR_MM / mm_per_pixel)
        contours = (_edge(smooth > level) & cut.sector, YELLOW), (_edge(smooth > _LUNG_HU) & cut.sector, BLUE)
        scan = _tile((cut.units - _WINDOW_HU[0]) / np.ptp(_WINDOW_HU), (_edge(cut.sector), FAINT), *contours)
        for which, (title, tile) in enumerate({"Ultrasound": _tile(cut.grey, *contours), "CT": scan}.items()):
            column, row = (which, number) if flat else (number, which)
            left, top = _MARGIN + column * across, _MARGIN + row * down
            write_line(draw, left, top, _LETTERS, (title, TEXT), (cut.title, FAINT))
            picture.paste(tile, (left, top + _LINE))
    outlined = "soft tissue" if level == FAT_EDGE_HU else "blood with contrast"
    write_line(draw, _MARGIN, foot, _LETTERS, ("The CT's contours:", FAINT), (outlined, YELLOW), ("lung", BLUE))
    scale_bar(draw, _WIDTH - _MARGIN, foot, _LETTERS, mm_per_pixel)
    for number, line in enumerate(verdict or [f"Trusted, expected error up to {result.expected_error_mm:.1f} mm"], 1):
        write_line(draw, _MARGIN, foot + number * _LINE, _LETTERS, (line, AMBER if verdict else GREEN))
    return picture


def _extent_mm(probe: Probe) -> float:
    """The larger of the sector's width and depth."""
    return probe.far_mm * max(2 * np.sin(min(max(probe.half_width, probe.half_thickness), np.pi / 2)), 1)


def _planes(probe: Probe, echo: Volume, shape: tuple[int, int], mm_per_pixel: float) -> dict[str, Volume]:
    """Grids of square pixels that frame the sector, by their titles."""
    (height, side), depth = shape, probe.far_mm / 2
    in_voxels = np.linalg.solve(echo.voxel_to_world, probe.to_world)[:3, :2]
    x, y, z = np.diag([*np.sign(in_voxels[abs(in_voxels).argmax(0), [0, 1]]), 1])  # left and right as on the scanner
    axes = {"along the beam": (x, z), "along it, turned 90°": (y, z), f"across it, {depth:.0f} mm deep": (x, y)}
    planes = {}
    for name, (across, down) in ({"": (x, z)} if probe.flat else axes).items():
        to_probe = np.eye(4)
        to_probe[:3, :3] = mm_per_pixel * np.c_[across, down, np.cross(across, down)]
        to_probe[:3, 3] = depth * z - to_probe[:3, :2] @ ((side - 1) / 2, (height - 1) / 2)
        planes[name] = Volume(np.zeros((1, height, side), np.uint8), probe.to_world @ to_probe)
    return planes


def _in_sector(probe: Probe, plane: Volume) -> np.ndarray:
    rows, columns = np.indices(plane.voxels.shape[1:])
    to_probe = np.linalg.solve(probe.to_world, plane.voxel_to_world)
    x, y, z = (columns * along[0] + rows * along[1] + along[3] for along in to_probe[:3])
    depth = np.sqrt(x * x + y * y + z * z)
    within = (abs(np.arctan2(x, z)) <= probe.half_width) & (depth <= probe.far_mm)
    return within if probe.flat else within & (abs(np.arctan2(y, z)) <= probe.half_thickness)


@plain_torch()
def _smoothed(image: np.ndarray, pixels: float) -> np.ndarray:
    values, sigmas = to_floats(np.nan_to_num(image))[None], [0.3, round(pixels, 1) + 0.1, round(pixels, 1) + 0.1]
    return to_array(blur(values, sigmas) / blur(torch.ones_like(values), sigmas))[0]


def _edge(inside: np.ndarray) -> np.ndarray:
    """The pixels whose neighbour above or to the left is on the other side."""
    return np.diff(inside, axis=0, prepend=inside[:1]) | np.diff(inside, axis=1, prepend=inside[:, :1])


def _tile(grey: np.ndarray, *lines: tuple[np.ndarray, str]) -> Image.Image:
    pixels = np.repeat((255 * np.nan_to_num(grey).clip(0, 1)).astype(np.uint8)[..., None], 3, axis=2)
    for where, colour in lines:
        pixels[where] = ImageColor.getrgb(colour)
    return Image.fromarray(pixels)
