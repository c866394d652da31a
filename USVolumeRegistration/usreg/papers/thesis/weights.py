"""The weights files of the thesis's network."""

from dataclasses import asdict
from pathlib import Path

from usreg import weights
from usreg.errors import InputError
from usreg.options import FILTERS
from usreg.papers.thesis.network import AffineNetwork
from usreg.papers.thesis.scans import PatchSize

SHIPPED = weights.FOLDER / "thesis-coarse.safetensors"
ANY_FILTER = "any"
"""Of weights that were trained behind each of the filters."""
MOST_PASSES = 32


def serialise(network: AffineNetwork, size: PatchSize, filter: str) -> bytes:
    tensors = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in network.state_dict().items()}
    return weights.serialise(tensors, "thesis", asdict(size), _preprocessing(filter))


def read(path: Path, filter: str, checkpointing: bool = False) -> tuple[AffineNetwork, PatchSize]:
    """The network in a file, if it was trained for `filter`."""
    filters = {_preprocessing(name): name for name in (*FILTERS, ANY_FILTER)}
    tensors, header = weights.read(path, "thesis", *filters)
    trained = filters[header["preprocessing"]]
    if trained not in (filter, ANY_FILTER):
        raise InputError(f"{path}: the weights were trained with the filter {trained}, but {filter} is chosen")

    def build() -> AffineNetwork:
        size = PatchSize(**header["architecture"])
        if size.side < 1 or size.passes not in range(1, MOST_PASSES + 1):
            raise ValueError(size)
        return AffineNetwork(size.side, checkpointing)

    return weights.restore(path, build, tensors), PatchSize(**header["architecture"])


def _preprocessing(filter: str) -> str:
    return f"filter {filter}, darkened grey from 0 to 1"
