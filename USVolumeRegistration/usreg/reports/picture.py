"""A before and after picture of a registration: three planes, two colours."""

import textwrap
from os import PathLike

import numpy as np
from PIL import Image, ImageDraw

from usreg.files.atomic import atomic_write
from usreg.reports.drawing import AMBER, FAINT, GREEN, MAGENTA, PAPER, TEXT, scale_bar, white_of, write_line
from usreg.result import Registration
from usreg.scan.resample import resample
from usreg.volume import Volume

_TILE, _GAP, _MARGIN, _LINE, _LETTERS = 360, 8, 20, 30, 19
_PLANES = ((0, 2), (1, 2), (0, 1))  # the fixed volume's axes that run across and down each tile
_LEGEND = ("Fixed", "Moving", "Grey where they agree")


def write_picture(picture: Image.Image, path: str | PathLike[str]) -> None:
    with atomic_write(path) as scratch:
        picture.save(scratch)


def draw_picture(fixed: Volume, moving: Volume, result: Registration) -> Image.Image:
    """Fixed in magenta and moving in green. Each is as from `as_ultrasound`, or a 2D image from `as_echo`.

    Volumes have a row of three planes for before and another for after. A 2D image has the two side by side.
    """
    flat = 1 in (len(fixed.voxels), len(moving.voxels))
    moves = flat and len(fixed.voxels) > 1  # the tiles then lie in the moving image, wherever that is
    side = (3 * _TILE + _GAP) // 2 if flat else _TILE
    planes, mm_per_pixel = _planes(moving if moves else fixed, _PLANES[-1:] if flat else _PLANES, side)
    verdict = [] if result.trusted else textwrap.wrap(f"Not trusted. {result.reason}", 115)
    step = _LINE + side + _GAP
    after = (_MARGIN + side + _GAP, _MARGIN) if flat else (_MARGIN, _MARGIN + step)
    foot = after[1] + step + _GAP
    size = 2 * _MARGIN + 3 * _TILE + 2 * _GAP, foot - _GAP + _MARGIN + _LINE * (1 + len(verdict))
    picture = Image.new("RGB", size, PAPER)
    draw = ImageDraw.Draw(picture)

    motion = f", rotation {result.rotation_deg:.1f}°, shift {result.shift_mm:.1f} mm" if result.is_motion else ""
    as_placed = np.isfinite(result.similarity_before) and "initial" not in result.options
    before = f"similarity {result.similarity_before:.2f}" if as_placed else "as the files place them"
    panels = (
        ((_MARGIN, _MARGIN), "Before", before, np.eye(4)),
        (after, "After", f"similarity {result.similarity_after:.2f}{motion}", result.moving_to_fixed),
    )
    whites = white_of(fixed), white_of(moving)
    for (x, y), title, detail, pose in panels:
        write_line(draw, x, y, _LETTERS, (title, TEXT), (detail, FAINT))
        for n, plane in enumerate(planes):
            cut = plane.moved(pose) if moves else plane
            magenta, green = _tile(fixed, cut, whites[0]), _tile(moving.moved(pose), cut, whites[1])
            picture.paste(Image.fromarray(np.dstack([magenta, green, magenta])), (x + n * (side + _GAP), y + _LINE))
    legend = zip(_LEGEND, (MAGENTA, GREEN, FAINT), strict=True)
    write_line(draw, _MARGIN, foot, _LETTERS, *legend)
    scale_bar(draw, picture.width - _MARGIN, foot, _LETTERS, mm_per_pixel)
    for n, line in enumerate(verdict, start=1):
        write_line(draw, _MARGIN, foot + n * _LINE, _LETTERS, (line, AMBER))
    return picture


def _planes(fixed: Volume, axes: tuple[tuple[int, int], ...], side: int) -> tuple[list[Volume], float]:
    """Grids of square pixels that frame the fixed sector and cut through its centroid, and their pixel size."""
    filled = np.argwhere(fixed.voxels[::2, ::2, ::2])[:, ::-1] * 2
    if len(filled) == 0:
        filled = np.argwhere(fixed.voxels)[:, ::-1]
    low, high = filled.min(axis=0), filled.max(axis=0) + 1
    mm_per_pixel = 1.04 * float(((high - low) * fixed.spacing).max()) / side
    planes = []
    for across, down in axes:
        through = 3 - across - down
        pixel_to_voxel = np.eye(4)
        pixel_to_voxel[:3, :3] = np.diag(mm_per_pixel / fixed.spacing)[:, [across, down, through]]
        pixel_to_voxel[:3, 3] = (low + high) / 2 - pixel_to_voxel[:3, :2].sum(axis=1) * side / 2
        pixel_to_voxel[through, 3] = filled[:, through].mean()
        planes.append(Volume(np.zeros((1, side, side), np.uint8), fixed.voxel_to_world @ pixel_to_voxel))
    return planes, mm_per_pixel


def _tile(volume: Volume, plane: Volume, white: float) -> np.ndarray:
    return (255 * np.clip(resample(volume, plane).voxels[0] / white, 0, 1)).astype(np.uint8)
