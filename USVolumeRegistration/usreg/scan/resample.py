"""One volume on the grid of another."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from usreg.files.itk_bridge import voxels_from_image
from usreg.scan.inputs import MatrixSource, SequenceSource, VolumeSource, as_frames, as_matrix, as_volume
from usreg.volume import Volume

AIR_HU = -1024


def resample(
    volume: VolumeSource, onto: SequenceSource, transform: "MatrixSource | None" = None, *, labels: bool = False
) -> Volume:
    """`volume`, moved by a result or a moving_to_fixed, at the voxel centres of `onto`.

    It is interpolated linearly, or with `labels` takes the nearest voxel. Beyond its edges it is 0, and a CT is air.
    """
    volume, grid = as_volume(volume, "volume"), as_frames(onto, "onto")[0]
    image = (volume if transform is None else volume.moved(as_matrix(transform))).to_sitk()
    if labels:
        values = voxels_from_image(sitk.Resample(image, grid.to_sitk(), interpolator=sitk.sitkNearestNeighbor))
        return replace(grid, voxels=values.astype(volume.voxels.dtype), name=volume.name)
    is_ct = volume.voxels.dtype.kind in "if" and (volume.voxels[:, ::4, ::4] < AIR_HU / 2).any()
    beyond = float(AIR_HU if is_ct else 0)
    moved = sitk.Resample(image, grid.to_sitk(), defaultPixelValue=beyond, outputPixelType=sitk.sitkFloat32)
    values = voxels_from_image(moved)
    if volume.voxels.dtype.kind in "iu":
        values = np.rint(values).astype(volume.voxels.dtype)  # ITK would truncate
    return replace(grid, voxels=values, name=volume.name)
