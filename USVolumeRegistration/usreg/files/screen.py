"""The ultrasound sector in pictures of a scanner's screen, without the text, scales, logos and traces around it.

Echoes are broad, grey and grainy, and change from frame to frame. What the scanner draws is thin, flat, coloured or
still. Sizes are in strokes, a little more than half the width of a drawn line, and levels are those of 8 bits.
"""

import numpy as np

from usreg.errors import InputError
from usreg.files.shapes import hull, local_max, pieces, thick_parts, without_gaps

_FRAMES = 12
_BRIGHT = 48
_COLOURED = 32
_DOPPLER_SHARE = 0.002
_JPEG_BLOCK = 8
_RIPPLE = 0.06
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_WHOLE = (slice(None), slice(None))


def cut_to_sector(pictures: np.ndarray, name: str, pane: tuple[slice, slice] = _WHOLE) -> np.ndarray:
    """[frame, row, column, channel] -> grey [frame, row, column], 0 outside the sector, which lies within `pane`.

    Grey pictures that hold nothing but a sector keep their values.
    """
    stroke = max(2, round(max(pictures.shape[1:3]) / 300))
    within = pictures[:, *pane, :3]
    sample = within[np.linspace(0, len(within) - 1, min(len(within), _FRAMES)).astype(int)]
    level = 1.0 if pictures.dtype == np.uint8 else float(np.abs(np.nan_to_num(sample)).max()) / 255 or 1.0
    sample = np.nan_to_num(sample.astype(np.float32)) / level
    grey, tint = _grey(sample), _tint(sample)
    plain = within.shape == pictures.shape and (sample == sample[..., :1]).all()
    if plain and _is_one_convex_piece(grey):
        return pictures[..., 0]
    coloured = _colour(sample, tint) > _COLOURED
    sector, moving = _find_sector(grey, coloured.max(axis=0), stroke)
    if sector is None:
        if coloured.any():
            raise InputError(f"{name}: it is in colour, with no grey sector; export the grey B-mode image")
        return pictures[..., 0]
    lettering = sector & _lettering(grey, moving, stroke)
    furniture = (np.abs(grey - _background(grey)) > _BRIGHT) & ~local_max(sector, 4 * stroke)
    if plain and not (furniture.any() or lettering.any()):
        return pictures[..., 0]

    # Where only some frames have an echo, the others get the faintest one, so that all have the same outline.
    faintest = (grey.max(axis=0) >= 0.5) * level
    frames = np.zeros(pictures.shape[:3], pictures.dtype)
    for frame, picture in zip(frames, within, strict=True):
        colour = _colour(picture / np.float32(level), tint) * sector
        drawn = colour > _COLOURED
        flow = thick_parts(colour > 2 * _COLOURED, stroke) | thick_parts(drawn, 3 * stroke)
        if flow.sum() > _DOPPLER_SHARE * sector.sum():
            raise InputError(
                f"{name}: it has colour inside the sector (Doppler, or a screen capture); record it without colour"
            )
        shades = _grey(picture) if picture.shape[-1] == 1 or pictures.dtype.kind == "f" else _grey(picture).round()
        frame[pane] = np.maximum(_painted_over(shades, local_max(drawn, 1) | lettering), faintest) * sector
    return frames


def _grey(pictures: np.ndarray) -> np.ndarray:
    return pictures[..., 0] if pictures.shape[-1] == 1 else np.einsum("...c,c", pictures, _LUMA)


def _chroma(pictures: np.ndarray) -> np.ndarray:
    """Red and blue less green, as one complex number."""
    return pictures[..., 0] - pictures[..., 1] + 1j * (pictures[..., 2] - pictures[..., 1])


def _tint(sample: np.ndarray) -> complex:
    """The hue in which the tissue is shown, such as sepia, as a unit number, or 0 for grey."""
    height, width = sample.shape[1:3]
    middle = sample[:, height // 5 : -height // 5 : 2, width // 4 : -width // 4 : 2]
    lit = middle[_grey(middle) > _BRIGHT / 2]
    if sample.shape[-1] == 1 or not len(lit):
        return 0
    shares = _chroma(lit) / _grey(lit)
    tint = complex(np.median(shares.real), np.median(shares.imag))
    return tint / abs(tint) if 0.05 < abs(tint) < 0.8 else 0


def _colour(pictures: np.ndarray, tint: complex) -> np.ndarray:
    """How far each pixel is from grey or the tint."""
    if pictures.shape[-1] == 1:
        return np.zeros(pictures.shape[:-1], np.float32)
    chroma = _chroma(pictures)
    if tint:
        chroma = chroma - tint * (chroma * np.conj(tint)).real.clip(0, _grey(pictures))
    return np.abs(chroma)


def _is_one_convex_piece(grey: np.ndarray) -> bool:
    """Whether all that is bright hangs together on a black ground, in a shape that no banner or label sticks out of."""
    brightest = grey.max(axis=0)
    piece = pieces(brightest != 0) == 1
    if _background(grey) != 0 or not piece.any() or (brightest[~piece] > _BRIGHT).any():
        return False
    spans = np.maximum.accumulate(piece, axis=1) & np.maximum.accumulate(piece[:, ::-1], axis=1)[:, ::-1]
    return bool(spans.sum() > 0.9 * hull(piece).sum())


def _find_sector(grey: np.ndarray, coloured: np.ndarray, stroke: int) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The sector, if there is one, and where the picture moves, if it is a loop."""
    changes = np.abs(np.diff(grey, axis=0))
    moving = (changes > 0).sum(axis=0) >= min(max(len(changes), 1), 2)
    is_loop = thick_parts(moving, stroke).mean() > 0.02
    contrast = np.abs(grey.mean(axis=0) - _background(grey))
    # JPEG leaves faint ripples beside whatever is bright.
    signal = (_grainy(grey[0]) | moving & is_loop) & (contrast > _RIPPLE * local_max(contrast, _JPEG_BLOCK - 1))
    labels = pieces(thick_parts(signal & ~coloured, stroke))
    if (labels == 1).mean() < 0.01:
        return None, None

    body = hull(_tissue(labels, grey[0], stroke))

    # The dark corners of a sector are a sprinkle of faint pixels, well away from anything drawn.
    brightest = grey.max(axis=0) - _background(grey)
    drawn = (coloured | (brightest > _BRIGHT) & ~(moving & is_loop)) & ~local_max(body, 1)
    faint = signal & ~local_max(drawn, _JPEG_BLOCK // 2) & ~coloured
    joined = pieces(body | thick_parts(without_gaps(faint, 1), stroke))
    return hull(joined == joined[body][0]), moving if is_loop else None


def _tissue(labels: np.ndarray, grey: np.ndarray, stroke: int) -> np.ndarray:
    """The largest piece, and those that blood or shadows part from it."""
    tissue, areas = labels == 1, np.bincount(labels.ravel())
    columns, near = np.flatnonzero(tissue.any(axis=0)), local_max(tissue, 6 * stroke)
    for label in np.flatnonzero(areas > 0.01 * areas[1])[2:]:
        piece = labels == label
        y, x = np.nonzero(piece)
        is_box = hull(piece).sum() > 0.88 * (np.ptp(y) + 1) * (np.ptp(x) + 1)  # a clock or a toolbar
        is_flat = (np.abs(grey[piece] - np.median(grey[piece])) < 3).mean() > 0.4  # a banner
        is_beside = not (columns[0] < x.mean() < columns[-1] or (near[piece].any() and 2 * len(x) < areas[1]))
        if thick_parts(piece, 2 * stroke).any() and not (is_box or is_flat or is_beside):
            tissue |= piece
    return tissue


def _background(grey: np.ndarray) -> float:
    """The most common value along the rim."""
    values, counts = np.unique(np.r_[grey[0, 0], grey[0, -1], grey[0, :, 0], grey[0, :, -1]], return_counts=True)
    return float(values[counts.argmax()])


def _grainy(grey: np.ndarray) -> np.ndarray:
    """Near a change both along the rows and along the columns, unlike a bar or a banner."""
    across, down = (local_max(np.diff(grey, axis=axis, prepend=np.take(grey, [0], axis)) != 0, 1) for axis in (1, 0))
    return across & down


def _lettering(grey: np.ndarray, moving: np.ndarray | None, stroke: int) -> np.ndarray:
    """What is written over the sector of a loop: thin, bright lines that stay while all around them changes."""
    if moving is None or len(grey) < 4:
        return np.zeros(grey.shape[1:], bool)
    darkest, spread = grey.min(axis=0), np.ptp(grey, axis=0)
    around = -local_max(-darkest, stroke)
    steady = (
        (darkest > around + 2 * _BRIGHT) & (darkest > 0.6 * grey.max()) & (spread < 0.3 * local_max(spread, stroke))
    )
    steady &= ~local_max(thick_parts(steady, stroke), stroke)  # saturated tissue
    labels = pieces(local_max(steady, 1))
    return (labels > 0) & (np.bincount(labels[steady], minlength=labels.max() + 1) > 5 * stroke)[labels]


def _painted_over(grey: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Drawn pixels take the value of the nearest pixel above that is not drawn, which leaves no edge to register."""
    if not drawn.any():
        return grey
    rows = np.maximum.accumulate(np.where(drawn, 0, np.arange(len(grey))[:, None]), axis=0)
    return np.take_along_axis(grey, rows, axis=0)
