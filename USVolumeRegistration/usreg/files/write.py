"""Write a volume."""

from os import PathLike

import SimpleITK as sitk

from usreg.files.atomic import atomic_write
from usreg.files.formats import VOLUME_OUTPUTS, require_extension
from usreg.volume import Volume


def write_volume(volume: Volume, path: str | PathLike[str]) -> None:
    """Write NRRD, NIfTI or MHA, by the extension. Only .nii.gz is compressed."""
    require_extension(path, VOLUME_OUTPUTS)
    with atomic_write(path) as scratch:
        sitk.WriteImage(volume.to_sitk(), str(scratch))
