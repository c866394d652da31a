"""The thesis's method from end to end, with the shipped weights."""

import numpy as np
import pytest

from Testing.engine.samples import speckle
from usreg import InputError, Volume, weights
from usreg.backend import CPU
from usreg.simulation import probe_movement
from usreg.thesis import thesis_motion
from usreg.thesis.network import AffineNetwork
from usreg.thesis.scans import PatchSize
from usreg.thesis.weights import serialise

NOISE = Volume(speckle((40, 40, 40)), np.diag([2.0, 2, 2, 1]))


@pytest.fixture(scope="module")
def pairs():
    return [probe_movement(seed, 64, degrees=5, shift_mm=4) for seed in range(6)]


@pytest.mark.parametrize("filter", ["bilateral", "nlm"])
def test_the_shipped_weights_beat_doing_nothing(pairs, filter):
    errors = [pair.error_mm(thesis_motion(pair.fixed, pair.moving, filter, None, CPU)) for pair in pairs]
    assert np.mean(errors) < 0.8 * np.mean([pair.error_mm(np.eye(4)) for pair in pairs])


def test_volumes_that_lie_apart_are_refused():
    away = np.eye(4)
    away[0, 3] = 70
    with pytest.raises(InputError, match="too small"):
        thesis_motion(NOISE, NOISE.moved(away), "bilateral", None, CPU)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda network: b"not weights", "not a usreg weights file"),
        (lambda network: weights.SHIPPED.read_bytes(), "holds the descriptor network"),
        (lambda network: serialise(network, PatchSize(16, True), "nlm"), "filter nlm, but bilateral"),
        (lambda network: serialise(network, PatchSize(16, True), "median"), "another preprocessing"),
        (lambda network: serialise(network, PatchSize(64, True), "bilateral"), "do not fit"),
        (lambda network: serialise(network, PatchSize(0, True), "bilateral"), "do not fit"),
    ],
)
def test_weights_that_do_not_match_are_refused(tmp_path, content, message):
    path = tmp_path / "other.safetensors"
    path.write_bytes(content(AffineNetwork(16)))
    with pytest.raises(InputError, match=message):
        thesis_motion(NOISE, NOISE, "bilateral", path, CPU)


def test_missing_weights_are_refused(tmp_path):
    with pytest.raises(InputError, match="no such weights file"):
        thesis_motion(NOISE, NOISE, "bilateral", tmp_path / "none.safetensors", CPU)
