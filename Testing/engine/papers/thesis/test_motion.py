"""The thesis's method from end to end, with the shipped weights."""

import numpy as np
import pytest

from Testing.engine.samples import speckle
from usreg import InputError, Volume, weights
from usreg.align.weights import SHIPPED as DESCRIPTOR
from usreg.compute.backend import CPU
from usreg.compute.grids import lattice
from usreg.papers.thesis import ThesisEstimator, scans
from usreg.papers.thesis.network import AffineNetwork
from usreg.papers.thesis.scans import PatchSize
from usreg.papers.thesis.weights import SHIPPED, serialise
from usreg.simulation import probe_movement

NOISE = Volume(speckle((40, 40, 40)), np.diag([2.0, 2, 2, 1]))


@pytest.fixture(scope="module")
def pairs():
    return [probe_movement(seed, 64, degrees=5, shift_mm=4) for seed in range(6)]


@pytest.mark.parametrize("filter", ["bilateral", "nlm"])
def test_the_shipped_weights_remove_most_of_the_error(pairs, filter):
    errors = [pair.error_mm(ThesisEstimator(None, filter, CPU).motion(pair.fixed, pair.moving)) for pair in pairs]
    assert np.mean(errors) < 0.4 * np.mean([pair.error_mm(np.eye(4)) for pair in pairs])


def test_weights_of_the_first_release_make_one_pass(tmp_path, pairs):
    tensors, header = weights.read(SHIPPED, "thesis", "filter any, darkened grey from 0 to 1")
    old, pair = tmp_path / "old.safetensors", pairs[0]
    old.write_bytes(weights.serialise(tensors, "thesis", {"side": 16, "fitted": True}, header["preprocessing"]))
    once, often = (pair.error_mm(ThesisEstimator(w, "none", CPU).motion(pair.fixed, pair.moving)) for w in (old, None))
    assert often < once < pair.error_mm(np.eye(4))


def test_a_thinned_volume_is_filtered_as_the_whole_one_is(monkeypatch):
    volume, size = probe_movement(0, 224).fixed, PatchSize(16, True)
    quick = scans.filter_volume(volume, "bilateral", size, CPU)
    monkeypatch.setattr(scans, "SAMPLES", 100)
    plain = scans.filter_volume(volume, "bilateral", size, CPU)
    points = lattice((16,) * 3, 5, CPU).view(-1, 3)
    one, other = (scan.at(plain.grid_to_world[None], points)[0] for scan in (quick, plain))
    assert 0 < (one - other).abs().mean() < 0.05 * other.mean()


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
        (lambda network: serialise(network, PatchSize(16, True, 10**9), "bilateral"), "do not fit"),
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
