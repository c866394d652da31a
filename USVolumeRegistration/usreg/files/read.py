"""Read any supported image file."""

from os import PathLike

import SimpleITK as sitk

from usreg.files.sequence import Sequence
from usreg.itk_bridge import affine_from_image, frames_from_image, volume_from_image
from usreg.volume import Volume


def read_volume(path: str | PathLike[str]) -> Volume:
    return volume_from_image(sitk.ReadImage(str(path)), str(path))


def read_sequence(path: str | PathLike[str]) -> Sequence:
    image = sitk.ReadImage(str(path))
    return Sequence(tuple(Volume(v, affine_from_image(image), str(path)) for v in frames_from_image(image)), None)
