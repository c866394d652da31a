import numpy as np
import pytest

from usreg import Volume
from usreg.simulation import Scanner
from usreg.simulation.ct_anatomy import CTAnatomy
from usreg.simulation.planes import scan_plane


def down_the_beam(units):
    """Grey levels at each mm of depth, in muscle that holds a slab of `units` from 30 to 60 mm."""
    voxels = np.full((60, 60, 60), 45, np.int16)
    voxels[20:35] = units
    affine = np.diag([2.0, 2, 2, 1])
    affine[:3, 3] = -59, -59, -9
    anatomy = CTAnatomy(Volume(voxels, affine), heart=np.array([0, 0, 45.0]))
    image = scan_plane(Scanner(depth_mm=100, width_deg=60), anatomy, np.eye(4), 100, seed=0)
    return image.voxels[0, :, 45:55].mean(1)


@pytest.mark.parametrize("blood", [160, 300, 550])
def test_blood_is_dark_at_any_level_of_contrast_and_casts_no_shadow(blood):
    grey = down_the_beam(blood)
    assert grey[38:52].mean() < 0.4 * grey[12:25].mean()
    assert grey[68:85].mean() > 0.7 * grey[12:25].mean()


def test_lung_is_a_bright_line_and_then_a_shadow():
    grey = down_the_beam(-850)
    assert grey[28:33].max() > 1.3 * grey[12:25].mean()
    assert grey[68:85].mean() < 0.2 * grey[12:25].mean()


def test_bone_casts_a_shadow():
    grey = down_the_beam(1200)
    assert grey[68:85].mean() < 0.2 * grey[12:25].mean()
