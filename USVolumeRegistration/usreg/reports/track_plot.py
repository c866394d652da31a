"""A plot of the probe's motion and of the verdict over time."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from usreg.files.atomic import atomic_write
from usreg.reports.drawing import AMBER, FAINT, PAPER, TEXT
from usreg.result import Registration

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class _Panel(NamedTuple):
    field: str
    title: str
    colour: str
    height: float
    shows_lost: bool = True


_PANELS = (
    _Panel("rotation_deg", "Rotation from the reference, degrees", "#6cb6ff", 8),
    _Panel("shift_mm", "Shift at the centre of the sector, mm", "#d2a8ff", 8),
    # A lost frame's expected error is that of the pose that was rejected, not of the one that is held.
    _Panel("expected_error_mm", "Expected error, mm", "#c9d1d9", 4.5, shows_lost=False),
)
_BACKGROUND, _GRID, _LOST, _TRUSTED = "#1d2027", "#333843", "#4a3a1f", "#3fb950"
_MOST_DOTS = 100
_MARGINS = {"left": 0.05, "right": 0.98, "top": 0.95, "bottom": 0.08, "hspace": 0.3}
"""Fixed, since a layout engine would draw the figure twice."""


def write_plot(results: list[Registration], times: np.ndarray | None, path: Path) -> None:
    """Against `times` in seconds, or against frame numbers if there are none that rise."""
    with atomic_write(path) as scratch:
        draw_plot(results, times).savefig(scratch, dpi=100, facecolor=PAPER, transparent=False)


def draw_plot(results: list[Registration], times: np.ndarray | None) -> "Figure":
    """A bare Figure, which needs no window and leaves pyplot's backend and figures alone."""
    from matplotlib.figure import Figure  # slower to import than a short sequence is to track
    from matplotlib.ticker import MaxNLocator

    figure, heights = Figure(figsize=(11.4, 7)), [1, *(panel.height for panel in _PANELS)]
    strip, *panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, gridspec_kw=_MARGINS)
    if times is not None and (np.diff(times) > 0).all():
        x, label = times, "Time, s"
    else:
        x, label = np.arange(len(results)), "Frame"
        strip.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    edges, lost = _edges(x), np.array([not result.trusted for result in results])
    strip.set(xlim=edges[[0, -1]], yticks=[])
    panels[-1].set_xlabel(label, color=FAINT)

    verdict = f"{(~lost).sum()} of {len(results)} frames trusted"
    verdict += f", {lost.sum()} lost (amber), with the last good pose held" if lost.any() else ""
    _style(strip, verdict, TEXT, _TRUSTED)
    _shade(strip, edges, lost, AMBER)
    for axes, panel in zip(panels, _PANELS, strict=True):
        _style(axes, panel.title, panel.colour, _BACKGROUND)
        _shade(axes, edges, lost, _LOST)
        axes.grid(color=_GRID)
        values = np.array([getattr(result, panel.field) for result in results])
        _curve(axes, x, values, ~lost, panel.colour)
        if panel.shows_lost:
            _curve(axes, x, values, lost, AMBER)
        axes.set_ylim(0, max(1.08 * values[~lost | panel.shows_lost].max(initial=0), 1))
    return figure


def _edges(x: np.ndarray) -> np.ndarray:
    """Midway between the frames, and half a mean step beyond both ends."""
    half = np.ptp(x) / max(len(x) - 1, 1) / 2 or 0.5
    return np.array([x[0] - half, *(x[1:] + x[:-1]) / 2, x[-1] + half])


def _style(axes: "Axes", title: str, colour: str, background: str) -> None:
    axes.set_title(title, loc="left", color=colour)
    axes.set_facecolor(background)
    axes.spines[:].set_visible(False)
    axes.tick_params(colors=FAINT, length=0, pad=6)


def _shade(axes: "Axes", edges: np.ndarray, lost: np.ndarray, colour: str) -> None:
    """A band for each run of lost frames. Its outline keeps one lost frame in thousands visible."""
    starts, ends = edges[np.flatnonzero(np.diff(lost, prepend=False, append=False))].reshape(-1, 2).T
    bands = list(zip(starts, ends - starts, strict=True))
    axes.broken_barh(bands, (0, 1), transform=axes.get_xaxis_transform(), color=colour, linewidth=1.5)


def _curve(axes: "Axes", x: np.ndarray, values: np.ndarray, shown: np.ndarray, colour: str) -> None:
    """A line through the frames that are `shown`. Among many frames, only one with no neighbour gets a dot."""
    padded = np.pad(shown, 1)
    dots = shown if len(x) <= _MOST_DOTS else shown & ~padded[:-2] & ~padded[2:]
    axes.plot(x, np.where(shown, values, np.nan), "o-", color=colour, markersize=4, markevery=dots.tolist())
