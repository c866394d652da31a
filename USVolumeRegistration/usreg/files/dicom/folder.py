"""Which files of a folder belong to the image: not its localizers, screen captures, reports or repeats."""

from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.misc import is_dicom
from pydicom.uid import UID

from usreg.files.dicom.geometry import Image
from usreg.files.dicom.stack import several_series

_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")
_STRAY_TYPES = {"LOCALIZER", "SCOUT", "SCREEN SAVE", "SCREENSAVE", "DOSE_INFO"}
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_MOST_STRAYS = 3
"""Images of one kind beside a larger stack. More than these make a series of their own."""


def dicom_files(path: Path) -> list[Path]:
    """The file itself, those in the folder, or else those in its subfolders, where each may hold one phase."""
    for files in (path.iterdir(), path.glob("*/*")) if path.is_dir() else ([path],):
        if found := [file for file in sorted(files) if file.name.upper() != "DICOMDIR" and _is_dicom(file)]:
            return found
    return []


def without_strays(datasets: list[Dataset], name: str) -> list[Dataset]:
    """Images that are alike, in the order of their numbers."""
    datasets = [dataset for dataset in datasets if not _is_stray(dataset)] or datasets
    kinds: list[list[Image]] = []
    seen = set()
    for image in map(Image, sorted(datasets, key=lambda dataset: int(dataset.get("InstanceNumber") or 0))):
        labels = (image.dataset.get(key) for key in ("SOPInstanceUID", "SeriesInstanceUID", "InstanceNumber"))
        identity = (*labels, str(image.position), *image.moments.values())
        if identity in seen and image.position is not None:
            continue
        seen.add(identity)
        if kind := next((kind for kind in kinds if _alike(kind[0], image)), None):
            kind.append(image)
        else:
            kinds.append([image])
    main, *others = sorted(kinds, key=_count, reverse=True)
    if _is_placed(main):
        others = [kind for kind in others if _is_placed(kind) and _count(kind) > min(_MOST_STRAYS, _count(main) - 1)]
        main = _without_small_series(main)
    elif len({image.dataset.get("SeriesInstanceUID") for image in main}) > 1:
        raise several_series(name)
    elif len(main) > _MOST_STRAYS:
        others = [kind for kind in others if _count(kind) > _MOST_STRAYS or _is_placed(kind)]
    if others:
        raise several_series(name)
    return [image.dataset for image in main]


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def _is_dicom(file: Path) -> bool:
    """Old archives leave out the preamble, and start with the first element."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        start = stream.read(4)
    return is_dicom(file) or (start[:2] in _FIRST_GROUPS and start[3:] == b"\x00")


def _is_stray(dataset: Dataset) -> bool:
    """By what it says of itself. An image that is cut short is no stray, so that it is reported."""
    sop_class, kind = UID(dataset.get("SOPClassUID") or ""), dataset.get("ImageType") or []
    if sop_class and "Image Storage" not in sop_class.name and "Volume Storage" not in sop_class.name:
        return not sop_class.is_private or "Rows" not in dataset
    captured = sop_class.startswith(_SECONDARY_CAPTURE) and Image(dataset).position is None
    return captured or bool(_STRAY_TYPES.intersection([kind] if isinstance(kind, str) else kind))


def _alike(one: Image, other: Image) -> bool:
    return (
        all(one.dataset[key].value == other.dataset[key].value for key in ("Rows", "Columns"))
        and (one.position is None) == (other.position is None)
        and np.allclose(one.direction, other.direction, atol=1e-3)
        and np.allclose(one.in_plane or 0, other.in_plane or 0, rtol=1e-3)
    )


def _without_small_series(images: list[Image]) -> list[Image]:
    """Such as the one slice in which the arrival of the contrast was watched."""
    places: dict[str, set[str]] = {}
    for image in images:
        places.setdefault(image.dataset.get("SeriesInstanceUID"), set()).add(str(image.position))
    large = {series for series, positions in places.items() if len(positions) > _MOST_STRAYS}
    return [image for image in images if image.dataset.get("SeriesInstanceUID") in large] or images


def _count(images: list[Image]) -> int:
    return sum(frame_count(image.dataset) for image in images)


def _is_placed(images: list[Image]) -> bool:
    return images[0].position is not None
