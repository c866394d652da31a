"""Finding each patient's recordings, preprocessing them once, and splitting by patient."""

import hashlib
import random
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from usreg import __version__
from usreg.errors import OUT_OF_MEMORY, InputError
from usreg.scan.inputs import as_ultrasound
from usreg.volume import Volume

from .storage import load, save

ESOPHAGUS = "esophagus.mrk.json"
"""Beside a CT, for the slice network."""
_MOST_LABELS = 16


class Patient(NamedTuple):
    name: str
    recordings: list[Any]
    """What the network's preprocessing made of each file, in the order of their names."""
    fingerprint: str


class Preprocessing(NamedTuple):
    name: str
    """Changes whenever `run` would give another result."""
    run: Callable[[Path], Any]
    """A recording -> tensors and plain values."""


def find_recordings(data: Path, files: Sequence[str] = ()) -> dict[str, list[Path]]:
    """By patient. A patient is a folder in `data`, or one of `files` where a preset names them."""
    if not data.is_dir():
        raise InputError(f"{data}: no such folder")
    if files:
        if missing := [name for name in files if not (data / name).exists()]:
            raise InputError(f"{data}: the preset needs {', '.join(missing)}")
        return {name: [data / name] for name in files}
    found = {folder.name: paths for folder in _visible(data) if folder.is_dir() and (paths := _recordings_in(folder))}
    if not found:
        raise InputError(f"{data}: expected a folder for each patient, holding NRRD, NIfTI, MetaImage or DICOM files")
    return found


def load_patients(
    data: Path | None, cache: Path, preprocessing: Preprocessing, files: Sequence[str] = ()
) -> list[Patient]:
    """Preprocess whatever is new in `data`. Without `data`, the patients are those last prepared in `cache`."""
    folder = cache / preprocessing.name
    if data is not None:
        index = {}
        for name, paths in tqdm(find_recordings(data, files).items(), "preprocessing", disable=None, leave=False):
            keys = {path: _fingerprint(path, data) for path in paths}
            if usable := [k for p, k in keys.items() if _prepare(p, folder / f"{k}.pt", preprocessing, bool(files))]:
                index[name] = usable
        if not index:
            raise InputError(f"{data}: every file was skipped, so there is nothing to train on")
        save(folder / "patients.pt", index)
    elif not (folder / "patients.pt").exists():
        raise InputError(f"{cache}: nothing is prepared there for these settings; give --data too")
    return [
        Patient(name, [load(folder / f"{key}.pt") for key in keys], digest(keys))
        for name, keys in load(folder / "patients.pt").items()
    ]


def as_recording(frame: Volume) -> Volume:
    """As `as_ultrasound`. A mask or a label map often lies beside the recordings, and must not be learned from."""
    volume = as_ultrasound(frame, "recording")
    if len(np.unique(volume.voxels[::2, ::2, ::2])) <= _MOST_LABELS:
        raise InputError(f"{volume.name}: it has so few grey levels that it looks like a mask or a segmentation")
    return volume


def split[T](patients: Sequence[T], share: float, seed: int) -> tuple[list[T], list[T]]:
    """Those to train on and those held out: at least one of each, unless `share` is 0 or there is one patient."""
    order = _shuffled(patients, seed)
    count = min(max(round(share * len(order)), share > 0), max(len(order) - 1, 0))
    return order[count:], order[:count]


def folds[T](patients: Sequence[T], count: int, seed: int) -> list[tuple[list[T], list[T]]]:
    """`count` splits, in which each patient is held out once."""
    if not 2 <= count <= len(patients):
        raise InputError(f"--folds must be from 2 to the number of patients, {len(patients)}, got {count}")
    order = _shuffled(patients, seed)
    return [([p for n, p in enumerate(order) if n % count != fold], order[fold::count]) for fold in range(count)]


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def read_or_skip[T](path: Path, read: Callable[[Path], T]) -> T | None:
    """None, and a line that says why, for a file of no use. A lack of memory is no fault of the file's."""
    try:
        return read(path)
    except InputError as error:
        if OUT_OF_MEMORY in str(error):
            raise
        _skip(path, str(error).removeprefix(f"{path}: "))
        return None


def _prepare(path: Path, cached: Path, preprocessing: Preprocessing, needed: bool) -> bool:
    """Whether the file is of use."""
    if not cached.exists():
        prepared = preprocessing.run(path) if needed else read_or_skip(path, preprocessing.run)
        if prepared is None:
            return False
        save(cached, prepared)
    return True


def _skip(path: Path, cause: str) -> None:
    tqdm.write(f"Skipped {path}: {cause}", sys.stderr)


def _shuffled[T](patients: Sequence[T], seed: int) -> list[T]:
    return random.Random(seed).sample(patients, len(patients))


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}") from None


def _recordings_in(folder: Path) -> list[Path]:
    """Image files at any depth. A folder of single DICOM slices is one recording."""
    from pydicom.misc import is_dicom

    from usreg.files.formats import IMAGE_READERS, extension

    found, dicom, others = list[Path](), list[Path](), list[Path]()
    for path in _visible(folder):
        if path.is_dir():
            found += _recordings_in(path)
        elif extension(path, IMAGE_READERS):
            found.append(path)
        elif path.name.upper() != "DICOMDIR" and path.name != ESOPHAGUS:
            (dicom if path.is_file() and is_dicom(path) else others).append(path)
    headers = tuple(path.stem for path in found if extension(path, (".mhd", ".nhdr")))
    for path in others:
        if not path.name.startswith(headers):  # or it holds a header's voxels
            _skip(path, "it is not NRRD, NIfTI, MetaImage or DICOM")
    return sorted(found + ([folder] if len(dicom) > 1 and _is_one_series(folder) else dicom))


def _is_one_series(folder: Path) -> bool:
    from usreg.files import read_sequence

    try:
        read_sequence(folder)
    except InputError:
        return False
    return True


def _fingerprint(path: Path, data: Path) -> str:
    """Of names, sizes and times. A detached header's data file lies beside it, under the same stem."""
    parts = _visible(path) if path.is_dir() else [p for p in _visible(path.parent) if p.name.startswith(path.stem)]
    stamps = [(part.name, part.stat().st_size, part.stat().st_mtime_ns) for part in parts]
    return digest((__version__, path.relative_to(data).as_posix(), stamps))
