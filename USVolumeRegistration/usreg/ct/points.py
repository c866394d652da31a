"""Files of points: Slicer's markups, tables of x, y and z, or the voxels of a segment."""

import csv
import json
import re
from pathlib import Path

import numpy as np

from usreg.errors import InputError
from usreg.files.atomic import atomic_write
from usreg.files.formats import IMAGE_READERS, extension, split_segment
from usreg.files.point_tables import points_from_table
from usreg.files.segments import read_mask
from usreg.files.table import read_text
from usreg.volume import FLIP, Volume

WIDEST_MM = 20.0
"""The root mean square distance from its own axis beyond which a segment is no esophagus."""


def read_points(path: Path) -> np.ndarray:
    """(n, 3), RAS mm. Slicer's files state their own frame. Of a segmentation, the esophagus is taken."""
    if extension(split_segment(path)[0], IMAGE_READERS):
        advice = f"name the segment or the label, as in {split_segment(path)[0].name}#5"
        return marked_points(read_mask(path, likely="sophag"), advice)
    return read_labelled_points(path)[0]


def read_labelled_points(path: Path) -> tuple[np.ndarray, list[str]]:
    """The points of a text file, and their labels."""
    text, ending = read_text(path), path.suffix.lower()
    try:
        if ending not in (".json", ".fcsv"):
            return points_from_table(text, path)
        rows, labels, is_lps = _markups(text) if ending == ".json" else _fiducials(text)
        points = np.array(rows, dtype=np.float64).reshape(len(rows), 3)
    except InputError:
        raise
    except (AttributeError, csv.Error, LookupError, TypeError, ValueError):
        raise InputError(
            f"{path}: expected Slicer markups (.mrk.json, .fcsv), a segmentation, or rows of x, y and z in RAS mm"
        ) from None
    return points @ FLIP[:3, :3] if is_lps else points, labels


def write_points(points: np.ndarray, path: Path, labels: list[str] | None = None) -> None:
    """A .mrk.json curve, or with `labels` a list of points, which Slicer opens."""
    placed = [{"position": point} | ({"label": labels[n]} if labels else {}) for n, point in enumerate(points.tolist())]
    markup = {"type": "Fiducial" if labels else "Curve", "coordinateSystem": "RAS", "controlPoints": placed}
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=1))


_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


def _markups(text: str) -> tuple[list, list[str], bool]:
    markup = json.loads(text)["markups"][0]
    placed = [point for point in markup["controlPoints"] if point.get("positionStatus", "defined") == "defined"]
    labels = [str(point.get("label", "")) for point in placed]
    return [point["position"] for point in placed], labels, markup.get("coordinateSystem", "LPS") == "LPS"


def _fiducials(text: str) -> tuple[list, list[str], bool]:
    rows = list(csv.reader(line for line in text.splitlines() if line.strip() and not re.match("#($|[ a-z])", line)))
    labels = ["".join(row[11:12]) for row in rows]
    return [row[1:4] for row in rows], labels, bool(re.search(r"CoordinateSystem = (LPS|1)", text))


def marked_points(mask: Volume, advice: str) -> np.ndarray:
    """(n, 3): the voxels of an esophagus's mask. `advice` is for one that marks other organs too."""
    points = np.argwhere(mask.voxels)[:, ::-1] @ mask.voxel_to_world[:3, :3].T + mask.voxel_to_world[:3, 3]
    if len(points) < 2:
        raise InputError(f"{mask.name}: the segment is empty")
    if np.linalg.eigvalsh(np.cov(points.T))[:2].sum() > WIDEST_MM**2:
        raise InputError(f"{mask.name}: it marks more than an esophagus; {advice}")
    return points
