"""The largest input that is accepted, far above what any scanner makes."""

from collections.abc import Sequence
from math import prod

from usreg.errors import InputError

MAX_SIDE = 4096
MAX_VOXELS = 1_000_000_000
MAX_FRAMES = 10_000
MAX_BYTES = 8_000_000_000


def check_size(name: str, size: Sequence[int], frames: int = 1, bytes_per_voxel: int = 1) -> None:
    """Refuse `frames` volumes of `size` (i, j, k) voxels if they are past a limit."""
    claim = " x ".join(map(str, size)) + " voxels"
    if min(*size, frames) < 1:
        raise InputError(f"{name}: it holds no voxels")
    if max(size) > MAX_SIDE or prod(size) > MAX_VOXELS:
        raise InputError(f"{name}: {claim} is past the limit of {MAX_SIDE} a side and {MAX_VOXELS:,} in all")
    if frames > MAX_FRAMES or prod(size) * frames * bytes_per_voxel > MAX_BYTES:
        raise InputError(
            f"{name}: {frames} frames of {claim} is past the limit of {MAX_FRAMES:,} frames and {MAX_BYTES / 1e9:g} GB"
        )
