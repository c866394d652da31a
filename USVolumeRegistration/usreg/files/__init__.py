"""Reading and writing volumes, sequences and transforms."""

from usreg.files.outputs import check_outputs
from usreg.files.read import read_sequence, read_volume
from usreg.files.sequence import Sequence
from usreg.files.transforms import read_transform, write_transform
from usreg.files.write import write_volume

__all__ = [
    "Sequence",
    "check_outputs",
    "read_sequence",
    "read_transform",
    "read_volume",
    "write_transform",
    "write_volume",
]
