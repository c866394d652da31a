"""Files of points: Slicer's markups, or plain rows of x, y and z."""

import csv
import json
import re
from pathlib import Path

import numpy as np

from usreg.errors import InputError
from usreg.files.atomic import atomic_write
from usreg.volume import FLIP


def read_points(path: Path) -> np.ndarray:
    """(n, 3), RAS mm. Slicer's files state their own frame; other rows are RAS."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        rows, is_lps = _markups(text) if path.suffix.lower() == ".json" else _rows(text, path.suffix.lower() == ".fcsv")
        points = np.array(rows, dtype=np.float64).reshape(len(rows), 3)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (AttributeError, csv.Error, LookupError, TypeError, ValueError):
        raise InputError(
            f"{path}: expected Slicer markups (.mrk.json, .fcsv), or rows of x, y and z in RAS mm"
        ) from None
    return points @ FLIP[:3, :3] if is_lps else points


def write_points(points: np.ndarray, path: Path) -> None:
    """A .mrk.json curve, which Slicer opens."""
    curve = {"type": "Curve", "coordinateSystem": "RAS", "controlPoints": [{"position": p} for p in points.tolist()]}
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps({"@schema": _SCHEMA, "markups": [curve]}, indent=1))


_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


def _markups(text: str) -> tuple[list, bool]:
    markup = json.loads(text)["markups"][0]
    placed = [point for point in markup["controlPoints"] if point.get("positionStatus", "defined") == "defined"]
    return [point["position"] for point in placed], markup.get("coordinateSystem", "LPS") == "LPS"


def _rows(text: str, fcsv: bool) -> tuple[list, bool]:
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")]
    if fcsv:
        return [line.split(",")[1:4] for line in lines], bool(re.search(r"CoordinateSystem = (LPS|1)", text))
    header = lines[0].lower().replace(" ", "")
    table = csv.DictReader([header, *lines[1:]], delimiter=max(",;\t", key=header.count))
    for axes in ("lps", "ras", "xyz"):
        if set(axes) <= set(table.fieldnames or ()):
            placed = [row for row in table if any(row.values()) and row.get("defined") != "0"]
            return [[row[axis].replace(",", ".") for axis in axes] for row in placed], axes == "lps"
    return [re.split(r"[,;\s]+", line) for line in lines], False
