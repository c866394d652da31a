"""What the scanner needs to know about a body."""

from typing import NamedTuple, Protocol

from torch import Tensor


class Tissue(NamedTuple):
    """Properties at each of a set of points."""

    scatter: Tensor
    """Amplitude of the diffuse echo; myocardium is about 1."""
    impedance: Tensor
    """MRayl."""
    attenuation: Tensor
    """dB for each mm of depth, there and back."""


class Anatomy(Protocol):
    def tissue(self, points: Tensor) -> Tissue:
        """(..., 3) in mm -> the tissue there."""
        ...
