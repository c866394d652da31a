"""Views of numpy arrays whose memory belongs to something else."""

from types import SimpleNamespace

import numpy as np


def writable_view(array: np.ndarray, owner: object) -> np.ndarray:
    """The same memory without the read-only flag. The view keeps `owner` alive, which must hold that memory."""
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
