"""Gaps in ITK's MetaImage reader: it trusts NDims, and returns what it has when voxels fail to decompress."""

import re
import zlib
from pathlib import Path

from usreg.errors import InputError
from usreg.files.stored import DAMAGED

_DIMENSIONS = re.compile(rb"^\s*NDims\b[^=:]*[=:][\s=:]*(\S*)", re.M)
_COMPRESSED_IN = re.compile(rb"^CompressedData *= *True.*?^ElementDataFile *= *(\S[^\r\n]*)\r?\n", re.M | re.S)
_ZLIB_OR_GZIP = 47


def check_dimensions(path: Path, name: str) -> None:
    """ITK writes past its arrays, and aborts the process, on a count of dimensions that it has no room for."""
    with path.open("rb") as stream:
        header = stream.read(2**20).partition(b"\nElementDataFile")[0]
    if set(_DIMENSIONS.findall(header)) not in ({b"2"}, {b"3"}, {b"4"}):
        raise InputError(f"{name}: {DAMAGED}, or is not a MetaImage of 2 to 4 dimensions")


def is_intact(path: Path, voxel_bytes: int) -> bool:
    """Whether compressed voxels match their checksum. Those that are not compressed have none."""
    with path.open("rb") as stream:
        found = _COMPRESSED_IN.search(stream.read(65536))
        if not found:
            return True
        stream.seek(found.end())
        source = found[1].decode(errors="surrogateescape").strip()
        if source.upper() != "LOCAL" and not (path.parent / source).is_file():  # a list or a pattern of files
            return True
        packed = stream.read() if source.upper() == "LOCAL" else (path.parent / source).read_bytes()
    unpacker = zlib.decompressobj(_ZLIB_OR_GZIP)
    try:
        unpacker.decompress(packed, voxel_bytes + 1)
    except zlib.error:
        return False
    return unpacker.eof
