"""A gap in ITK's MetaImage reader: when voxels fail to decompress, it prints a line and returns what it has."""

import re
import zlib
from pathlib import Path

_COMPRESSED_IN = re.compile(rb"^CompressedData *= *True.*?^ElementDataFile *= *(\S[^\r\n]*)\r?\n", re.M | re.S)
_ZLIB_OR_GZIP = 47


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
