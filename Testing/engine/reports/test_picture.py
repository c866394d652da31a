import numpy as np
from PIL import Image

import usreg
from usreg.reports.picture import write_picture


def test_the_lower_row_is_grey_where_the_upper_row_is_in_colour(tmp_path, simulated_pair):
    fixed = simulated_pair.fixed
    displaced = fixed.moved(np.linalg.inv(simulated_pair.moving_to_fixed))
    write_picture(fixed, displaced, usreg.register(fixed, displaced), tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as picture:
        red, green, _ = np.asarray(picture, dtype=float).transpose(2, 0, 1)
    before, after = np.array_split(np.abs(red - green)[:-60], 2)
    assert after.mean() < before.mean() / 4
    assert np.array_split(green, 2)[1].max() > 200
