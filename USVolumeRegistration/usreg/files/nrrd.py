"""What ITK's NRRD reader leaves undone: Slicer's frame index, time axes, and spaces that include time."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from usreg.files.sequence import Index

_SECONDS = {"": 1.0, "s": 1.0, "ms": 1e-3}
_HEADER_END = re.compile(rb"\n\r?\n|\Z")
_TIME_KIND = re.compile(rb"^(kinds:.*)\btime\b", re.M | re.I)
_DATA_FILE = re.compile(rb"^(data ?file: *)(?![/\\]|\w:)", re.M | re.I)
_MIRRORED = {"right-anterior-superior-time": (-1, -1, 1, 1), "left-anterior-superior-time": (1, -1, 1, 1)}


@contextmanager
def opened(reader: sitk.ImageFileReader) -> Iterator[None]:
    """Read the header. ITK takes a time axis for one of space, so it gets a copy that calls that axis a list."""
    try:
        reader.ReadImageInformation()
        readable = not reader.HasMetaDataKey("NRRD_kinds[0]") or reader.GetMetaData("NRRD_kinds[0]") != "time"
    except RuntimeError as error:
        if "number of domain axes" not in str(error):
            raise
        readable = False
    if readable:
        yield
        return
    with TemporaryDirectory() as folder:
        reader.SetFileName(str(_copy_with_a_list_axis(Path(reader.GetFileName()), Path(folder))))
        reader.ReadImageInformation()
        yield


def _copy_with_a_list_axis(path: Path, folder: Path) -> Path:
    copy = folder / f"sequence{path.suffix.lower()}"
    with path.open("rb") as source, copy.open("wb") as target:
        header = _HEADER_END.split(source.read(2**20), 1)[0].removesuffix(b"\r")
        source.seek(len(header))
        header = _DATA_FILE.sub(lambda field: field[1] + bytes(path.absolute().parent) + b"/", header)
        target.write(_TIME_KIND.sub(rb"\1list", _keeping_the_time_step(header)))
        shutil.copyfileobj(source, target)
    return copy


def _keeping_the_time_step(header: bytes) -> bytes:
    """ITK drops the spacing of a list axis, but passes on a key of our own."""
    kind, spacings = _TIME_KIND.search(header), re.search(rb"^spacings:(.*)", header, re.M | re.I)
    if not kind or not spacings:
        return header
    axis = len(kind[1].split()) - 1
    step = b"".join(spacings[1].split()[axis : axis + 1])
    return header.replace(spacings[0], b"time step:=" + step + b"\n" + spacings[0])


def space_correction(header: dict[str, str]) -> np.ndarray:
    """The 4x4 matrix that undoes ITK's reading of every space with time as if it were its own."""
    return np.diag(_MIRRORED.get(header.get("NRRD_space", ""), (1, 1, 1, 1)))


def index_field(header: dict[str, str], field: str) -> str:
    """The "values" or "type" of Slicer's index. The frames are the first axis or the last."""
    return header.get(f"axis 0 index {field}", header.get(f"axis 3 index {field}", ""))


def index(header: dict[str, str], count: int) -> Index:
    values = tuple(index_field(header, "values").split())
    return Index(
        header.get("NRRD_labels[pixel]") or "frame",
        header.get("NRRD_units[pixel]", ""),
        values if len(values) == count else Index.of(count).values,
        index_field(header, "type") or "numeric",
    )


def times(header: dict[str, str], count: int) -> np.ndarray | None:
    """Seconds for each frame of a list axis, or None where the file only numbers them."""
    unit = header.get("NRRD_units[pixel]", "")
    try:
        values: np.ndarray = np.array(index_field(header, "values").split(), dtype=np.float64)
        if not len(values) and "time step" in header:
            values = float(header["time step"]) * np.arange(count)
    except ValueError:  # a text index
        return None
    if len(values) != count or not np.isfinite(values).all():
        return None
    if unit not in _SECONDS or (not unit and (values == values.round()).all()):
        return None
    return values * _SECONDS[unit]
