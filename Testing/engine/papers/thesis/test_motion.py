"""The thesis's method from end to end, with the shipped weights."""

import numpy as np
import pytest

from Testing.engine.samples import speckle
from usreg import InputError, Volume
from usreg.align.weights import SHIPPED as DESCRIPTOR
from usreg.compute.backend import CPU
from usreg.papers.thesis import ThesisEstimator
from usreg.papers.thesis.network import AffineNetwork
from usreg.papers.thesis.scans import PatchSize
from usreg.papers.thesis.weights import serialise
from usreg.simulation import probe_movement

NOISE = Volume(speckle((40, 40, 40)), np.diag([2.0, 2, 2, 1]))


@pytest.fixture(scope="module")
def pairs():
    return [probe_movement(seed, 64, degrees=5, shift_mm=4) for seed in range(6)]


@pytest.mark.parametrize("filter", ["bilateral", "nlm"])
def test_the_shipped_weights_beat_doing_nothing(pairs, filter):
    errors = [pair.error_mm(ThesisEstimator(None, filter, CPU).motion(pair.fixed, pair.moving)) for pair in pairs]
    assert np.mean(errors) < 0.8 * np.mean([pair.error_mm(np.eye(4)) for pair in pairs])


def test_volumes_that_lie_apart_are_refused():
    away = np.eye(4)
    away[0, 3] = 70
    with pytest.raises(InputError, match="too small"):
        ThesisEstimator(None, "bilateral", CPU).motion(NOISE, NOISE.moved(away))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda network: b"not weights", "not a usreg weights file"),
        (lambda network: DESCRIPTOR.read_bytes(), "holds the descriptor network"),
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
        ThesisEstimator(path, "bilateral", CPU).motion(NOISE, NOISE)


def test_missing_weights_are_refused(tmp_path):
    with pytest.raises(InputError, match="no such weights file"):
        ThesisEstimator(tmp_path / "none.safetensors", "bilateral", CPU).motion(NOISE, NOISE)
