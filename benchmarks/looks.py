"""The real recordings that the benchmarks take second looks at."""

import os
from functools import cache
from pathlib import Path

import usreg
from training.comparison.looks import Specimen, specimens_of

RECORDINGS = {
    "echo": ["echo/aortic-root-4d", "echo/mitral-4d"],
    "brain": [f"brain-us/resect-{number:02}" for number in (8, 12, 14, 15)],
    "brain-seen": [f"brain-us/resect-{number:02}" for number in range(1, 7)],
}
"""Files under USREG_DATA. The shipped weights were trained on `brain-seen`, and never on the others."""


@cache
def frames_of(name: str) -> list[Specimen]:
    path = Path(os.environ["USREG_DATA"], f"{name}.nii.gz")
    return specimens_of(usreg.read_sequence(path).frames if "4d" in name else [usreg.read_volume(path)])
