"""The colours and lettering that all pictures share."""

from PIL import ImageDraw, ImageFont

MAGENTA, GREEN, AMBER = "#ff6bff", "#5fff5f", "#ffb340"
TEXT, FAINT, PAPER = "#f0f0f0", "#a0a4ac", "#16181d"


def write_line(draw: ImageDraw.ImageDraw, x: float, y: float, size: int, *phrases: tuple[str, str]) -> None:
    """Phrases side by side, each a text and its colour, from the top left corner (x, y)."""
    font = ImageFont.load_default(size)
    for text, colour in phrases:
        draw.text((x, y), text, fill=colour, font=font)
        x += draw.textlength(text, font) + size - 1
