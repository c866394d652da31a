"""What is made of a loop's frames before they meet the CT."""

import numpy as np
import pytest
import torch

from usreg.ct import beat, loops, search

GAPS_MM = {1: 1.0, 2: 1.0}
DEPTHS = [20, 20, 20, 26, 32, 38, 38, 38, 32, 26]


def walls(depths):
    """A bright wall at each frame's depth, over even tissue."""
    frames = torch.ones(len(depths), 1, 48, 64)
    for frame, depth in zip(frames, depths, strict=True):
        frame[..., depth : depth + 3] = 3
    return frames


def speckled(frames):
    return frames + 0.4 * torch.randn(frames.shape, generator=torch.Generator().manual_seed(0))


def test_speckle_is_averaged_away_and_a_moving_wall_is_not():
    clean = walls(DEPTHS)
    found = loops.despeckled(speckled(clean), GAPS_MM)
    assert (found - clean).std() < 0.25
    assert found[clean == 3].mean() > 2.9


def test_a_few_frames_are_left_as_they_are():
    frames = speckled(walls(DEPTHS[::3]))
    assert torch.equal(loops.despeckled(frames, GAPS_MM), frames)


def test_the_halves_of_a_loop_show_the_two_ends_of_its_motion():
    depths = loops.two_halves(speckled(walls(DEPTHS))).mean((1, 2)).argmax(1)
    assert sorted(depths.tolist()) == pytest.approx([21, 39], abs=1)


def test_frames_that_are_all_the_same_are_their_own_halves():
    frames = walls([20] * 10)
    torch.testing.assert_close(loops.two_halves(loops.despeckled(frames, GAPS_MM)), frames[:2])


def test_an_arc_of_reverberation_fades_and_a_wall_beside_it_stays():
    wall, arc = torch.zeros(2, 16, 30)
    wall[:10, 5:20], arc[:, 10] = 2, 1
    found = search.decluttered(torch.hypot(wall, arc))
    assert found[10:, 10].max() <= 0.5
    assert (found - wall)[:10].abs().max() < 0.1


@pytest.mark.parametrize("beats", [1, 1.3, 1.7, 2])
def test_frames_recur_over_a_beat_unless_the_probe_slides(beats):
    def recurrence(slide):
        times = np.arange(10) / 10
        places = np.c_[np.cos(2 * np.pi * beats * times), slide * times]
        return beat.recurrence(np.exp(-np.linalg.norm(places[:, None] - places, axis=-1)))

    assert recurrence(slide=0) > 0.9
    assert recurrence(slide=4) < 0.4
