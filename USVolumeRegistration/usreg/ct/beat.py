"""What the frames of a loop or a gated CT say: whether they span a heartbeat, and whether the probe was held still."""

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_array
from usreg.ct.series import Series
from usreg.ct.signs import AS_GOOD
from usreg.ct.steps import refine
from usreg.trust.ct import Beat, Stillness
from usreg.trust.evidence import Finding

BLANK = 0.3
"""A frame with less than this share of the best frame's structure shows no anatomy, and is passed over."""
FOLLOW_STEPS = 4
ENOUGH_FRAMES = 5
"""Fewer show neither a drift nor whether they close."""
NEAR_AN_END = {0: 0.5, 1: 0.75}
"""How much a comeback counts if the best frame is so many from the first or the last. A better one may lie beyond."""
SWING_PRIOR = 0.002
"""Keeps the fit of a drift from explaining a large motion by a slight change of phase."""


def findings(series: Series, best: int, pose: Tensor, typical: Tensor) -> list[Finding]:
    """`pose` is that of the pair numbered `best`."""
    if len(series) == 1:
        return []
    looks, scores = [], []
    for index in range(len(series)):
        level = series.scene(index).finest
        found = level.compare(typical, pose[None], level.points)
        looks.append(torch.stack([level.detail, (level.detail if series.is_loop else found.expected[0]) * level.even]))
        scores.append(found.score)
    details, images = torch.stack(looks).flatten(2).unbind(1)
    structure = to_array(details.square().mean(1))
    shown = np.flatnonzero(~(structure < BLANK * structure[best]))
    images = torch.nn.functional.normalize(images, dim=1)
    alike = to_array(images @ images.T)[np.ix_(shown, shown)]
    turns = 2 if closes(alike) else 1
    fit_over_time = np.tile(to_array(torch.cat(scores))[shown], turns)
    inside = NEAR_AN_END.get(int(min((shown < best).sum(), (shown > best).sum())), 1.0)
    places, peaks = _follow(series, shown.tolist(), best, pose, typical)
    beat = Beat(largest_change(alike), comeback(fit_over_time) * inside, spread_mm(places, peaks))
    if not series.is_loop:
        return [beat]
    shares = peaks / np.maximum(peaks.max(), 0.05)
    stillness = Stillness(
        wander_mm=float(np.linalg.norm(places, axis=1).mean()),
        drift_mm=drift_mm(shown / (len(series) - 1), places, 1 - shares),
        worst_frame=float(shares.min()),
        recurrence=recurrence(alike),
    )
    return [beat, stillness]


def largest_change(alike: np.ndarray) -> float:
    """From the (n, n) correlations of frames: 0 if all are alike, and 1 if two have nothing in common.

    The two most alike show what speckle alone leaves of a correlation.
    """
    pairs = alike[np.triu_indices(len(alike), 1)]
    return float(1 - pairs.min() / np.maximum(pairs.max(), 0.05)) if len(pairs) else 0.0


def closes(alike: np.ndarray) -> bool:
    """Whether the first frame could follow the last: they differ no more than some other neighbours do."""
    return len(alike) >= ENOUGH_FRAMES and bool(alike[0, -1] >= np.diag(alike, 1).min())


def recurrence(alike: np.ndarray) -> float:
    """How nearly a frame of the first third comes back in the last: from 0 to 1, which is as in its neighbour.

    With the probe held still for a whole beat, one must.
    """
    if len(alike) < ENOUGH_FRAMES:
        return 1.0
    third, least = round(len(alike) / 3), alike.min()
    neighbours = np.median(np.diag(alike, 1))
    return float(np.minimum((alike[:third, -third:].max() - least) / np.maximum(neighbours - least, 1e-3), 1))


def comeback(scores: np.ndarray) -> float:
    """The lesser of the largest rise and the largest fall of a score over time, as a share of its peak.

    In a heartbeat the fit both comes and goes. If it only comes, the best phase may lie beyond the last frame.
    """
    rise, fall = (scores - np.minimum.accumulate(scores)).max(), (np.maximum.accumulate(scores) - scores).max()
    return float(np.minimum(rise, fall) / np.maximum(scores.max(), 0.05))


def spread_mm(places: np.ndarray, scores: np.ndarray) -> float:
    """The RMS length of (n, m) places, of which each counts as far as its frame could be the right one."""
    likely = np.exp((scores - scores.max()) / AS_GOOD)
    return float(np.sqrt(likely @ np.square(places).sum(1) / likely.sum()))


def _follow(
    series: Series, shown: list[int], best: int, pose: Tensor, typical: Tensor
) -> tuple[np.ndarray, np.ndarray]:
    """Follows the pose from the best frame to both ends: each frame's own, as in `Ruler.places`, and its score."""
    poses, scores, middle = {}, {}, shown.index(best)
    for run in (shown[middle:], shown[:middle][::-1]):
        latest = pose[None]
        for index in run:
            latest, fits = refine(series.scene(index).finest, typical, latest, FOLLOW_STEPS)
            poses[index], scores[index] = latest, fits[-1].score
    places = to_array(series.scene(best).ruler.places(torch.cat([poses[index] for index in shown]), pose))
    return places, to_array(torch.cat([scores[index] for index in shown]))


def drift_mm(times: np.ndarray, places: np.ndarray, misfits: np.ndarray) -> float:
    """How far (n, m) places move from time 0 to 1, apart from the swing of the beat.

    The swing comes and goes with the frames' misfit to the CT, so the two are fitted together.
    """
    if len(times) < ENOUGH_FRAMES:
        return 0.0
    causes = np.c_[np.ones_like(times), times, misfits]
    _, drift, _ = np.linalg.solve(causes.T @ causes + np.diag([0, 0, SWING_PRIOR]), causes.T @ places)
    return float(np.linalg.norm(drift))
