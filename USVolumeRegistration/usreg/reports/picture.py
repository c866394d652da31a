"""A before and after picture of a registration: three planes, two colours."""

import textwrap
from os import PathLike

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from usreg.files.atomic import atomic_write
from usreg.reports.drawing import AMBER, FAINT, GREEN, MAGENTA, PAPER, TEXT, write_line
from usreg.result import Registration
from usreg.scan.resample import resample
from usreg.volume import Volume

_TILE, _GAP, _MARGIN, _LINE = 360, 8, 20, 30
_PLANES = ((0, 2), (1, 2), (0, 1))  # the fixed volume's axes that run across and down each tile


def write_picture(fixed: Volume, moving: Volume, result: Registration, path: str | PathLike[str]) -> None:
    """Fixed in magenta and moving in green, so that what they share is grey. Both are as from `as_ultrasound`."""
    planes, mm_per_pixel = _planes(fixed)
    fixed_tiles = _tiles(fixed, planes)
    verdict = [] if result.trusted else textwrap.wrap(f"Not trusted. {result.reason}", 115)
    height = 2 * _MARGIN + 2 * (_LINE + _TILE + _GAP) + _LINE * (1 + len(verdict))
    picture = Image.new("RGB", (2 * _MARGIN + 3 * _TILE + 2 * _GAP, height), PAPER)
    draw = ImageDraw.Draw(picture)

    motion = f"rotation {result.rotation_deg:.1f}°, shift {result.shift_mm:.1f} mm"
    rows = (
        ("Before", f"similarity {result.similarity_before:.2f}", moving),
        ("After", f"similarity {result.similarity_after:.2f}, {motion}", moving.moved(result.moving_to_fixed)),
    )
    y = _MARGIN
    for title, detail, placed in rows:
        _write(draw, y, (title, TEXT), (detail, FAINT))
        for n, (magenta, green) in enumerate(zip(fixed_tiles, _tiles(placed, planes), strict=True)):
            picture.paste(
                Image.fromarray(np.dstack([magenta, green, magenta])), (_MARGIN + n * (_TILE + _GAP), y + _LINE)
            )
        y += _LINE + _TILE + _GAP
    _write(draw, y + _GAP, ("Fixed", MAGENTA), ("Moving", GREEN), ("Grey where they agree", FAINT))
    _scale_bar(draw, picture.width - _MARGIN, y + _GAP, mm_per_pixel)
    for n, line in enumerate(verdict, start=1):
        _write(draw, y + _GAP + n * _LINE, (line, AMBER))
    with atomic_write(path) as scratch:
        picture.save(scratch)


def _planes(fixed: Volume) -> tuple[list[Volume], float]:
    """Three grids of square pixels that frame the fixed sector and cut through its centroid, and their pixel size."""
    filled = np.argwhere(fixed.voxels[::2, ::2, ::2])[:, ::-1] * 2
    if len(filled) == 0:
        filled = np.argwhere(fixed.voxels)[:, ::-1]
    low, high = filled.min(axis=0), filled.max(axis=0) + 1
    mm_per_pixel = 1.04 * float(((high - low) * fixed.spacing).max()) / _TILE
    planes = []
    for across, down in _PLANES:
        through = 3 - across - down
        pixel_to_voxel = np.eye(4)
        pixel_to_voxel[:3, :3] = np.diag(mm_per_pixel / fixed.spacing)[:, [across, down, through]]
        pixel_to_voxel[:3, 3] = (low + high) / 2 - pixel_to_voxel[:3, :2].sum(axis=1) * _TILE / 2
        pixel_to_voxel[through, 3] = filled[:, through].mean()
        planes.append(Volume(np.zeros((1, _TILE, _TILE), np.uint8), fixed.voxel_to_world @ pixel_to_voxel))
    return planes, mm_per_pixel


def _tiles(volume: Volume, planes: list[Volume]) -> list[np.ndarray]:
    """The volume on each plane, with its own gain taken out so that equal tissue is grey."""
    sample = volume.voxels.ravel()[::7]
    white = float(np.quantile(sample[sample > 0], 0.995)) if sample.any() else float(volume.voxels.max())
    return [(255 * np.clip(resample(volume, plane).voxels[0] / white, 0, 1)).astype(np.uint8) for plane in planes]


def _write(draw: ImageDraw.ImageDraw, y: int, *phrases: tuple[str, str]) -> None:
    write_line(draw, _MARGIN, y, 19, *phrases)


def _scale_bar(draw: ImageDraw.ImageDraw, right: int, y: int, mm_per_pixel: float) -> None:
    mm = 10 * max(1, round(mm_per_pixel * _TILE / 50))
    left = right - mm / mm_per_pixel
    draw.line([(left, y + 12), (right, y + 12)], fill=TEXT, width=3)
    draw.text((left - 10, y), f"{mm} mm", fill=FAINT, font=ImageFont.load_default(19), anchor="ra")
