"""The one image type of the engine."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from usreg.errors import InputError

if TYPE_CHECKING:
    import SimpleITK as sitk

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From the engine's RAS to the LPS of ITK and DICOM, and back."""


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D image in physical space.

    `voxels` is indexed [k, j, i], as in Slicer and SimpleITK, and is never copied or changed.
    `voxel_to_world` is 4x4 float64 and takes (i, j, k, 1) to RAS millimetres.
    `name` is what error messages call the volume.
    """

    voxels: np.ndarray
    voxel_to_world: np.ndarray
    name: str = ""

    def __post_init__(self) -> None:
        name = self.name or "volume"
        if hasattr(self.voxels, "affine"):
            raise InputError(
                f"{name}: this image's axes are [i, j, k], not [k, j, i]; pass it as it is, with no Volume"
            )
        voxels, affine = np.asarray(self.voxels), np.array(self.voxel_to_world, dtype=np.float64)
        if voxels.ndim != 3 or voxels.dtype.kind not in "buif":
            raise InputError(f"{name}: expected a 3D array of real numbers, got {voxels.dtype} of shape {voxels.shape}")
        if affine.shape != (4, 4) or not np.isfinite(affine).all() or not np.allclose(affine[3], (0, 0, 0, 1)):
            raise InputError(f"{name}: voxel_to_world must be a finite 4x4 matrix whose last row is 0 0 0 1")
        object.__setattr__(self, "voxels", voxels)
        object.__setattr__(self, "voxel_to_world", affine)
        if abs(np.linalg.det(affine)) <= 1e-3 * self.spacing.prod():
            raise InputError(f"{name}: a voxel spacing is zero, or two axes are parallel")

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres between voxels along (i, j, k)."""
        return np.linalg.norm(self.voxel_to_world[:3, :3], axis=0)

    def moved(self, world_to_new: np.ndarray) -> "Volume":
        """The same voxels, placed elsewhere by a 4x4 RAS matrix."""
        return replace(self, voxel_to_world=world_to_new @ self.voxel_to_world)

    def to_sitk(self) -> "sitk.Image":
        """A copy of the volume, placed in LPS."""
        import SimpleITK as sitk

        itk_type = {"b1": "u1", "f2": "f4"}.get(self.voxels.dtype.str[1:], self.voxels.dtype.str[1:])
        image = sitk.GetImageFromArray(self.voxels.astype(itk_type, copy=False), isVector=False)
        affine = FLIP @ self.voxel_to_world
        image.SetSpacing(self.spacing.tolist())
        image.SetOrigin(affine[:3, 3].tolist())
        image.SetDirection((affine[:3, :3] / self.spacing).ravel().tolist())
        return image
