"""Volumes, poses and verdicts as OpenIGTLink messages, and back."""

import struct

import numpy as np

from usreg.errors import InputError
from usreg.files.stored import grey_from_colour
from usreg.live.wire import MOST_BODY_BYTES, Message
from usreg.volume import FLIP, Volume

try:
    import pyigtl
except ImportError:
    raise InputError("OpenIGTLink needs the package pyigtl; install it with: pip install pyigtl") from None

_NAME = "live image"
_FINEST_MM, _WIDEST_MM = 0.005, 1000
_FARTHEST_MM = 100_000
"""From the origin. A TRANSFORM holds float32, whose steps there are 0.008 mm."""
_EXTENDED_HEADER = struct.Struct(">HHI")
"""From header version 2, a body begins with the sizes of this, of the metadata's index, and of the metadata."""
_SIZE = struct.Struct(">6x3H")
_PLAIN_IMAGE = {"header_version": 1, "message_type": "IMAGE", "device_name": "", "timestamp": 0}


def unpack_volume(message: Message) -> Volume:
    """An IMAGE, placed in RAS. The message gives the image's centre, and pyigtl turns that into its first voxel."""
    if message.body is None:
        raise InputError(f"{_NAME}: {message.header.body_size:,} bytes is past the limit of {MOST_BODY_BYTES:,}")
    image = pyigtl.ImageMessage()
    try:
        with np.errstate(all="ignore"):  # Volume rejects a geometry that is not finite
            image.unpack(_PLAIN_IMAGE, _content(message.header.version, message.body))
    except NotImplementedError:
        raise InputError(f"{_NAME}: it is a part of a volume; set the server to send whole volumes") from None
    except (struct.error, KeyError, ValueError):
        raise InputError(f"{_NAME}: the message is damaged: its size or voxel type does not fit its voxels") from None
    voxels = image.image if image.image.ndim == 3 else grey_from_colour(image.image[None], _NAME)[0]
    voxels = np.require(voxels, voxels.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])
    volume = Volume(voxels, image.ijk_to_world_matrix, _NAME)
    _check_scale(volume)
    return volume.moved(FLIP) if image.world_coordinate_system == "lps" else volume


def is_flat(message: Message) -> bool:
    """Whether an IMAGE says that it is one voxel thick. Its voxels are not read."""
    try:
        return message.body is not None and 1 in _SIZE.unpack_from(_content(message.header.version, message.body))
    except struct.error:
        return False


def _check_scale(volume: Volume) -> None:
    """No scanner gives such an image, and to resample one can take all the memory there is."""
    size = np.array(volume.voxels.shape[::-1])
    spacing = volume.spacing[size > 1]
    if (spacing < _FINEST_MM).any() or (spacing * size[size > 1] > _WIDEST_MM).any():
        sides = " x ".join(f"{side:.3g}" for side in size * volume.spacing)
        raise InputError(f"{_NAME}: it measures {sides} mm; check that the server gives the spacing in millimetres")
    if abs(volume.voxel_to_world[:3, 3]).max() > _FARTHEST_MM:
        raise InputError(
            f"{_NAME}: it lies over {_FARTHEST_MM // 1000} m from the origin; check the server's transform"
        )


def _content(version: int, body: memoryview) -> memoryview:
    """The body without its metadata, which is never read: it may name the patient."""
    if version == 1:
        return body
    start, *metadata = _EXTENDED_HEADER.unpack_from(body)
    return body[start : max(len(body) - sum(metadata), 0)]


def pack_volume(name: str, volume: Volume) -> bytes:
    """An IMAGE in RAS. A voxel type that OpenIGTLink lacks is sent as float32."""
    known = volume.voxels.dtype in pyigtl.ImageMessage.scalar_types.values()
    voxels = volume.voxels if known else volume.voxels.astype(np.float32)
    return pyigtl.ImageMessage(voxels, volume.voxel_to_world, "ras", timestamp=0, device_name=name).pack()


def pack_transform(name: str, matrix: np.ndarray) -> bytes:
    return pyigtl.TransformMessage(matrix, timestamp=0, device_name=name).pack()


def pack_text(name: str, text: str) -> bytes:
    return pyigtl.StringMessage(text, timestamp=0, device_name=name).pack()
