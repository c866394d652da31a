"""A plot of the probe's motion and of the verdict over time."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from usreg.files.atomic import atomic_write
from usreg.reports.drawing import AMBER, FAINT, PAPER, TEXT, write_line
from usreg.result import Registration

_SHRINK = 2  # Pillow draws jagged lines, so lengths here are twice those of the file
_WIDTH, _LEFT, _RIGHT, _HEADING, _LETTER = 2280, 130, 2220, 76, 32
_PANELS = (
    ("rotation_deg", "Rotation", "degrees from the reference", "#6cb6ff", 340),
    ("shift_mm", "Shift", "mm, at the centre of the sector", "#d2a8ff", 340),
    ("expected_error_mm", "Expected error", "mm", "#c9d1d9", 180),
)
_STRIP, _FOOT = 40, 130
_PANEL, _GRID, _LOST, _TRUSTED = "#1d2027", "#333843", "#4a3a1f", "#3fb950"


@dataclass(frozen=True)
class _TimeAxis:
    x: np.ndarray
    """Of each frame."""
    edges: np.ndarray
    """Between the frames, and at both ends."""
    ticks: list[tuple[float, str]]

    @classmethod
    def of(cls, times: np.ndarray, smallest_step: float) -> "_TimeAxis":
        half = float(np.ptp(times)) / max(len(times) - 1, 1) / 2 or 0.5
        span = times.min() - half, times.max() + half
        x = np.interp(times, span, (_LEFT, _RIGHT))
        step = max(_round_step(span[1] - span[0], 12), smallest_step)
        values = step * np.arange(np.ceil(span[0] / step), np.floor(span[1] / step) + 1)
        ticks = [(float(np.interp(value, span, (_LEFT, _RIGHT))), f"{value + 0:.10g}") for value in values]
        return cls(x, np.array([_LEFT, *(x[1:] + x[:-1]) / 2, _RIGHT]), ticks)


def write_plot(results: list[Registration], times: np.ndarray | None, path: Path) -> None:
    """Against `times` in seconds, or against frame numbers if there are none that rise."""
    if times is not None and (np.diff(times) > 0).all():
        axis, label = _TimeAxis.of(times, 0), "Time, s"
    else:
        axis, label = _TimeAxis.of(np.arange(len(results)), 1), "Frame"
    runs = [(trusted, list(run)) for trusted, run in groupby(range(len(results)), lambda n: results[n].trusted)]
    height = 20 + _HEADING + _STRIP + sum(_HEADING + panel[-1] for panel in _PANELS) + _FOOT
    picture = Image.new("RGB", (_WIDTH, height), PAPER)
    draw = ImageDraw.Draw(picture)

    lost = sum(not result.trusted for result in results)
    counts = [(f"{len(results) - lost} of {len(results)} frames trusted", _TRUSTED)]
    counts += [(f"{lost} lost, with the last good pose held", AMBER)] if lost else []
    top = _heading(draw, 20, ("Verdict", TEXT), *counts)
    draw.rectangle((_LEFT, top, _RIGHT, top + _STRIP), _TRUSTED)
    _shade_lost(draw, axis, runs, top, top + _STRIP, AMBER)
    bottom = top + _STRIP
    for field, title, unit, colour, tall in _PANELS:
        top = _heading(draw, bottom, (title, colour), (unit, FAINT))
        bottom = top + tall
        draw.rectangle((_LEFT, top, _RIGHT, bottom), _PANEL)
        _shade_lost(draw, axis, runs, top, bottom, _LOST)
        drawn = [(trusted, run) for trusted, run in runs if trusted or field != "expected_error_mm"]
        values = np.array([getattr(result, field) for result in results])
        scale = _grid(draw, axis, max((values[run].max() for _, run in drawn), default=0), top, bottom)
        for trusted, run in drawn:
            _curve(draw, axis, run, bottom - scale * values[run], colour if trusted else AMBER)
    for x, text in axis.ticks:
        _label(draw, x, bottom + 14, text, "ma")
    _label(draw, (_LEFT + _RIGHT) / 2, bottom + 62, label, "ma")
    with atomic_write(path) as scratch:
        picture.reduce(_SHRINK).save(scratch)


def _round_step(span: float, most: int) -> float:
    """1, 2 or 5 times a power of ten: the smallest that crosses `span` in no more than `most` steps."""
    power = 10 ** np.floor(np.log10(span / most))
    return float(next(power * digit for digit in (1, 2, 5, 10, 20) if power * digit * most >= span))


def _heading(draw: ImageDraw.ImageDraw, y: int, *phrases: tuple[str, str]) -> int:
    write_line(draw, _LEFT, y + _HEADING - _LETTER - 18, _LETTER + 2, *phrases)
    return y + _HEADING


def _label(draw: ImageDraw.ImageDraw, x: float, y: float, text: str, anchor: str) -> None:
    draw.text((x, y), text, FAINT, ImageFont.load_default(_LETTER - 2), anchor)


def _shade_lost(
    draw: ImageDraw.ImageDraw, axis: _TimeAxis, runs: list[tuple[bool, list[int]]], top: int, bottom: int, colour: str
) -> None:
    """At least two pixels wide, so that one lost frame in thousands still shows."""
    for run in (run for trusted, run in runs if not trusted):
        left = axis.edges[run[0]]
        draw.rectangle((left, top, max(axis.edges[run[-1] + 1], left + 2 * _SHRINK), bottom), colour)


def _grid(draw: ImageDraw.ImageDraw, axis: _TimeAxis, highest: float, top: int, bottom: int) -> float:
    """Rule a panel from 0 to past `highest`, and return its pixels for each unit."""
    highest = max(1.03 * highest, 1)
    step = _round_step(highest, (bottom - top) // 60)
    count = int(np.ceil(highest / step))
    for x, _ in axis.ticks:
        draw.line((x, top, x, bottom), _GRID, _SHRINK)
    for n, y in enumerate(np.linspace(bottom, top, count + 1)):
        draw.line((_LEFT, y, _RIGHT, y), _GRID, _SHRINK)
        _label(draw, _LEFT - 18, y, f"{n * step:g}", "rm")
    return (bottom - top) / (count * step)


def _curve(draw: ImageDraw.ImageDraw, axis: _TimeAxis, run: list[int], heights: np.ndarray, colour: str) -> None:
    points = list(zip(axis.x[run].tolist(), heights.tolist(), strict=True))
    draw.line(points, colour, 5, "curve")
    for x, y in points if len(axis.x) <= 100 or len(run) == 1 else ():
        draw.ellipse((x - 6, y - 6, x + 6, y + 6), colour)
