"""One volume on the grid of another."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from usreg.files.itk_bridge import voxels_from_image
from usreg.volume import Volume


def resample(volume: Volume, grid: Volume) -> Volume:
    """`volume` at the voxel centres of `grid`, by linear interpolation, and 0 beyond its edges."""
    image = volume.to_sitk()
    values = voxels_from_image(sitk.Resample(image, grid.to_sitk(), outputPixelType=sitk.sitkFloat32))
    if volume.voxels.dtype.kind in "iu":
        values = np.rint(values).astype(volume.voxels.dtype)  # ITK would truncate
    return replace(grid, voxels=values, name=volume.name)
