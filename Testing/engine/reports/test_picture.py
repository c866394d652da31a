from dataclasses import replace

import numpy as np

import usreg
from Testing.engine.loops import biplane, heartbeat, live


def test_the_lower_row_is_grey_where_the_upper_row_is_in_colour(simulated_pair):
    fixed = simulated_pair.fixed
    displaced = fixed.moved(np.linalg.inv(simulated_pair.moving_to_fixed))
    picture = usreg.picture(fixed, displaced, usreg.register(fixed, displaced))
    red, green, _ = np.asarray(picture, dtype=float).transpose(2, 0, 1)
    before, after = np.array_split(np.abs(red - green)[:-60], 2)
    assert after.mean() < before.mean() / 4
    assert np.array_split(green, 2)[1].max() > 200


def test_a_tracked_image_is_shown_against_its_frame_of_the_heartbeat():
    def discord(image, result):
        red, green, _ = np.asarray(usreg.picture(heartbeat(), image, result), dtype=float).transpose(2, 0, 1)
        return np.abs(red - green)[red * green > 0].mean()

    tracker = usreg.Tracker(heartbeat())
    for image in (live()[2].volume, biplane()[1].volume):
        result = tracker.update(image)
        assert result.trusted
        slipped = replace(result, moving_to_fixed=result.moving_to_fixed + 8 * np.eye(4, k=3))
        assert discord(image, result) < 0.9 * discord(image, slipped)
