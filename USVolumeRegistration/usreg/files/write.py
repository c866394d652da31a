"""Write a volume."""

from os import PathLike

import SimpleITK as sitk

from usreg.files.atomic import atomic_write
from usreg.volume import Volume


def write_volume(volume: Volume, path: str | PathLike[str]) -> None:
    with atomic_write(path) as scratch:
        sitk.WriteImage(volume.to_sitk(), str(scratch))
