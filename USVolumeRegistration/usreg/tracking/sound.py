"""How a wrong speed of sound bends an image.

If sound is faster than the scanner assumes, each echo is drawn too near. By Snell's law, the ray that met it also left
the probe at a wider angle than the one that is drawn. A probe's frame is that of `usreg.scan.probe`.
"""

import numpy as np

from usreg.tracking.outlines import Outline


def misdrawn(points: np.ndarray, probe: np.ndarray) -> np.ndarray:
    """(3, n): from where (4, n) echoes are drawn to where they come from, for each share by which sound is too fast."""
    x, y, z, _ = np.linalg.inv(probe) @ points
    aside = x * x + y * y
    return probe[:3, :3] @ [2 * x, 2 * y, z - aside / np.maximum(z, aside**0.5 / 2 + 1)]


def straightening(outline: Outline, sound: float) -> np.ndarray:
    """4x4: the affine map that best mends a sector's angles. It leaves the depth, which all views misjudge alike."""
    if outline.probe is None:
        return np.eye(4)
    sideways = misdrawn(outline.points, outline.probe) - (outline.points[:3] - outline.probe[:3, 3:])
    return np.eye(4) + sound * np.vstack([sideways @ np.linalg.pinv(outline.points), np.zeros(4)])
