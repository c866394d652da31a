"""Write a volume."""

from os import PathLike

import SimpleITK as sitk

from usreg.files.formats import VOLUME_OUTPUTS, require_extension
from usreg.files.outputs import write_with_itk
from usreg.files.read import read_volume
from usreg.volume import Volume


def write_volume(volume: Volume, path: str | PathLike[str]) -> None:
    """Write NRRD, NIfTI or MHA, by the extension. Only .nii.gz is compressed."""
    require_extension(path, VOLUME_OUTPUTS)
    write_with_itk(
        path,
        write=lambda name: sitk.WriteImage(volume.to_sitk(), name),
        is_whole=lambda written: read_volume(written).voxels.shape == volume.voxels.shape,
    )
