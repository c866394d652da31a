from dataclasses import replace

import numpy as np
import pytest

from usreg.simulation import Heart, Scanner
from usreg.simulation.acquisitions import Acquisition, DeformedPair
from usreg.simulation.artefacts import Artefacts
from usreg.simulation.deformation import Bent
from usreg.simulation.poses import behind_left_atrium, motion

VIEW, SCANNER = behind_left_atrium(np.random.default_rng(0)), Scanner(rays=(32, 32, 64))


def scan(seed=0, shift=0.0, **artefacts):
    pose = VIEW @ motion(np.zeros(3), np.array([shift, 0, 0]))
    return replace(SCANNER, artefacts=Artefacts(**artefacts)).scan(Heart(0), pose, 48, seed).voxels.astype(float)


@pytest.mark.parametrize(
    "part", ["haze", "reverberation", "side_lobes", "grain_db", "persistence", "slant", "seam_mm", "sound_error"]
)
def test_each_part_changes_the_image_by_itself(part):
    plain = scan()
    assert abs(scan(**{part: 0.02 if part == "sound_error" else 1.0}) - plain)[plain > 0].mean() > 2


def test_speckle_lasts_while_the_probe_rests_and_fades_as_it_moves():
    def change(shift, persistence):
        return (scan(1, shift, persistence=persistence) - scan(persistence=persistence)).std()

    assert change(0, 1) == 0
    assert change(0.05, 1) < 0.5 * change(0.05, 0)
    assert change(1.5, 1) > 0.9 * change(1.5, 0)


@pytest.mark.parametrize("rms_mm", [0, 2])
def test_a_deformed_pair_knows_where_its_anatomy_lies(rms_mm):
    heart, move = Heart(0), motion(np.array([5.0, -8, 20]), np.array([4.0, 2, -1]))
    bent = Bent(heart, rms_mm, seed=1)
    first = Acquisition(SCANNER, heart, heart.at_rest, VIEW, 0)
    second = Acquisition(SCANNER, bent, lambda points: heart.at_rest(bent.at_rest(points)), VIEW @ move, 1)
    assert DeformedPair.of(first, second, 48).error_mm(move) == pytest.approx(0.92 * rms_mm, abs=0.01 + 0.2 * rms_mm)
