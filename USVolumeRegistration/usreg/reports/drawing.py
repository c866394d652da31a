"""The colours and lettering that all pictures share."""

import numpy as np
from PIL import ImageDraw, ImageFont

from usreg.volume import Volume

MAGENTA, GREEN, AMBER = "#ff6bff", "#5fff5f", "#ffb340"
YELLOW, BLUE = "#ffe11f", "#4cc3ff"
TEXT, FAINT, PAPER = "#f0f0f0", "#a0a4ac", "#16181d"


def write_line(draw: ImageDraw.ImageDraw, x: float, y: float, size: int, *phrases: tuple[str, str]) -> None:
    """Phrases side by side, each a text and its colour, from the top left corner (x, y)."""
    font = ImageFont.load_default(size)
    for text, colour in phrases:
        draw.text((x, y), text, fill=colour, font=font)
        x += draw.textlength(text, font) + size - 1


def scale_bar(draw: ImageDraw.ImageDraw, right: int, y: int, size: int, mm_per_pixel: float) -> None:
    mm = 10 * max(1, round(7.2 * mm_per_pixel))
    left = right - mm / mm_per_pixel
    draw.line([(left, y + 12), (right, y + 12)], fill=TEXT, width=3)
    draw.text((left - 10, y), f"{mm} mm", fill=FAINT, font=ImageFont.load_default(size), anchor="ra")


def white_of(echo: Volume) -> float:
    """The level to draw as white. An echo's own gain is taken out, so that equal tissue is equally grey."""
    sample = echo.voxels.ravel()[::7]
    return float(np.quantile(sample[sample > 0], 0.995)) if sample.any() else float(echo.voxels.max())
