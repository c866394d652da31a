"""Files of images and of points, written again in the frame of the other image."""

import csv
import json
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from usreg.ct.points import read_labelled_points, write_points
from usreg.errors import InputError
from usreg.files import read_sequence, write_volume
from usreg.files.atomic import atomic_write
from usreg.files.formats import extension, require_extension
from usreg.files.outputs import write_with_itk
from usreg.files.read import read_stored, sequence_from
from usreg.files.table import read_text, write_table
from usreg.files.write_sequences import write_volume_sequence
from usreg.scan.grey_levels import is_label_map
from usreg.scan.resample import resample
from usreg.volume import FLIP, Volume

_SEGMENT_KEY = re.compile(r"Segment\d+_(?!Extent)\w+|Segmentation_(Master|Source)Representation")


def is_points(path: Path) -> bool:
    return bool(extension(path, (".json", ".fcsv", ".csv", ".tsv", ".txt")))


def carry_image(path: Path, matrix: np.ndarray, output: Path, onto: Path | None, labels: bool | None) -> str:
    """Returns what was done, in words. Where `labels` is None, the voxels decide."""
    stored = read_stored(path, str(path))
    sequence, keys = sequence_from(stored, str(path)).calibrated(), stored.keys
    segments = (
        {key: value for key, value in keys.items() if _SEGMENT_KEY.fullmatch(key)} if "Segment0_ID" in keys else {}
    )
    if segments or len(sequence.frames) > 1:
        require_extension(output, (".seg.nrrd" if segments else ".seq.nrrd",))
    frames, done = [frame.moved(matrix) for frame in sequence.frames], "the same voxels"
    if onto:
        labels = bool(segments) or is_label_map(frames[0].voxels) if labels is None else labels
        grid = read_sequence(onto).calibrated().frames[0]
        if not (_reaches(frames[0], grid) or _reaches(grid, frames[0])):
            raise InputError(f"{path}: none of it lands on {onto}; check the transform, and its direction (--inverse)")
        frames = [resample(frame, grid, labels=labels) for frame in frames]
        done = "the nearest voxels, as for labels" if labels else "linearly interpolated voxels"
    if segments:
        _write_segmentation(frames, segments, output)
    elif len(frames) > 1:
        as_bytes = frames[0].voxels.dtype == np.uint8
        write_volume_sequence((frame.voxels for frame in frames), frames[0], as_bytes, sequence.index, output)
    else:
        write_volume(frames[0], output)
    return done


def _reaches(one: Volume, other: Volume) -> bool:
    """Whether any of a lattice of points over the grid of `one` lies in the grid of `other`."""
    lattice = np.indices((17, 17, 17)).reshape(3, -1).T / 16 * np.subtract(one.voxels.shape[::-1], 1)
    to_other = np.linalg.solve(other.voxel_to_world, one.voxel_to_world)
    voxels = lattice @ to_other[:3, :3].T + to_other[:3, 3] + 0.5
    return bool(((voxels >= 0) & (voxels <= other.voxels.shape[::-1])).all(1).any())


def _write_segmentation(layers: list[Volume], keys: Mapping[str, str], path: Path) -> None:
    images = [layer.to_sitk() for layer in layers]
    image = images[0] if len(images) == 1 else sitk.Compose(images)
    for key, value in keys.items():
        image.SetMetaData(key, value)
        if key.endswith("_ID"):
            image.SetMetaData(key.replace("_ID", "_Extent"), " ".join(f"0 {size - 1}" for size in image.GetSize()))
    write_with_itk(
        path,
        write=lambda name: sitk.WriteImage(image, name, useCompression=True),
        is_whole=lambda written: len(read_stored(written, str(path)).frames) == len(layers),
    )


def carry_points(path: Path, matrix: np.ndarray, output: Path) -> str:
    """Returns what was done, in words. Markups that stay markups keep their type, labels and looks."""
    ending = require_extension(output, (".json", ".fcsv", ".csv"))
    points, labels = read_labelled_points(path)
    points, labels = points @ matrix[:3, :3].T + matrix[:3, 3], labels or [""] * len(points)
    if path.suffix.lower() == ".json":
        document = _moved_markups(path, matrix)
        if ending == ".json":
            with atomic_write(output) as scratch:
                scratch.write_text(json.dumps(document, indent=1))
            return "the markups"
        if len(document["markups"]) > 1:
            raise InputError(f"{path}: it holds several markups, so the output must be a .mrk.json")
    if ending == ".json":
        write_points(points, output, labels)
    elif ending == ".csv":
        columns = ("label", "r", "a", "s")
        rows = (
            dict(zip(columns, (label, *point), strict=True))
            for label, point in zip(labels, points.tolist(), strict=True)
        )
        write_table(columns, rows, output)
    else:
        _write_fiducials(points, labels, output)
    return f"{len(points)} points"


def _moved_markups(path: Path, matrix: np.ndarray) -> dict:
    document = json.loads(read_text(path))
    try:
        for markup in document["markups"]:
            if markup.get("type") in ("ROI", "Plane"):
                raise InputError(f"{path}: a {markup['type']} is more than its points; transform it in Slicer")
            own = FLIP @ matrix @ FLIP if markup.get("coordinateSystem", "LPS") == "LPS" else matrix
            for point in markup["controlPoints"]:
                if point.get("positionStatus", "defined") == "defined":
                    point["position"] = (own @ [*point["position"], 1])[:3].tolist()
                if "orientation" in point:
                    point["orientation"] = (own[:3, :3] @ np.reshape(point["orientation"], (3, 3))).ravel().tolist()
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(f"{path}: its markups are damaged") from None
    return document


def _write_fiducials(points: np.ndarray, labels: list[str], path: Path) -> None:
    with atomic_write(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace", newline="") as stream:
        stream.write("# Markups fiducial file version = 4.11\n# CoordinateSystem = RAS\n")
        stream.write("# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n")
        for number, (point, label) in enumerate(zip(points.tolist(), labels, strict=True), 1):
            csv.writer(stream, lineterminator="\n").writerow([number, *point, 0, 0, 0, 1, 1, 1, 0, label, "", ""])
