"""Sequences in the forms that Slicer opens with no extension installed."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from usreg.files.atomic import atomic_write
from usreg.files.sequence import Index
from usreg.volume import Volume


def write_transform_sequence(matrices: Iterable[np.ndarray], names: Iterable[str], index: Index, path: Path) -> None:
    """A .seq.mrb of moving_to_fixed matrices: a zipped scene with one node for each frame, and one for the index."""
    scene, items = ElementTree.Element("MRML"), []
    for n, (matrix, name, value) in enumerate(zip(matrices, names, index.values, strict=True), start=1):
        node = f"vtkMRMLLinearTransformNode{n}"
        to_parent = " ".join(map(str, matrix.ravel().tolist()))
        ElementTree.SubElement(scene, "LinearTransform", id=node, name=name, matrixTransformToParent=to_parent)
        items.append(f"{node}:{value}")
    ElementTree.SubElement(
        scene,
        "Sequence",
        id="vtkMRMLSequenceNodeSequenceIndex",
        singletonTag="SequenceIndex",
        indexName=index.name,
        indexUnit=index.unit,
        indexType=index.type,
        indexValues=";".join(items),
    )
    with atomic_write(path) as scratch, ZipFile(scratch, "w", ZIP_DEFLATED) as bundle:
        bundle.writestr("transforms/transforms.mrml", ElementTree.tostring(scene, "utf-8", xml_declaration=True))


def write_volume_sequence(frames: Iterable[np.ndarray], grid: Volume, as_bytes: bool, index: Index, path: Path) -> None:
    """A .seq.nrrd of uint8 or float32 frames on `grid`, one at a time. SimpleITK cannot write a list axis."""
    *axes, origin = (f"({x},{y},{z})" for x, y, z in grid.voxel_to_world[:3].T.tolist())
    header = (
        "NRRD0005",
        f"type: {'uint8' if as_bytes else 'float'}",
        "dimension: 4",
        "space: right-anterior-superior",
        f"sizes: {' '.join(map(str, grid.voxels.shape[::-1]))} {len(index.values)}",
        f"space directions: {' '.join(axes)} none",
        "kinds: domain domain domain list",
        f'labels: "" "" "" "{index.name}"',
        f'units: "" "" "" "{index.unit}"',
        "endian: little",
        "encoding: raw",
        f"space origin: {origin}",
        f"axis 3 index type:={index.type}",
        f"axis 3 index values:={' '.join(index.values)}",
    )
    with atomic_write(path) as scratch, scratch.open("wb") as stream:
        stream.write("\n".join([*header, "", ""]).encode(errors="replace"))
        for voxels in frames:
            stream.write(np.ascontiguousarray(voxels, "u1" if as_bytes else "<f4").data)
