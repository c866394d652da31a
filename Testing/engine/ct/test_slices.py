import numpy as np
import pytest
import torch

import usreg
from usreg import InputError
from usreg.papers import dahman
from usreg.simulation import Pair, Scanner
from usreg.simulation.poses import motion


def test_registers_within_the_papers_range(chest):
    rng = np.random.default_rng(5)
    pairs = [chest.slice_pair(rng, Scanner.random(rng)) for _ in range(5)]
    results = [usreg.register_slice(pair.fixed, pair.moving, same_phase=True) for pair in pairs]
    errors = [pair.error_mm(result.moving_to_fixed) for pair, result in zip(pairs, results, strict=True)]
    assert min(pair.error_mm(np.eye(4)) for pair in pairs) > 3
    assert all(result.trusted for result in results)
    assert np.median(errors) < 1.1
    assert max(errors) < 2


def test_an_oblique_plane_and_a_slice_stored_at_another_height(slice_pair):
    header, lift = (
        motion(np.array([30.0, 50, -20]), np.array([10.0, 400, 5])),
        motion(np.zeros(3), np.array([0, 9.0, 0])),
    )
    us, ct = slice_pair.fixed.moved(header), slice_pair.moving.moved(header @ lift)
    pair = Pair(us, ct, header @ slice_pair.moving_to_fixed @ np.linalg.inv(header @ lift))
    assert pair.error_mm(usreg.register_slice(us, ct).moving_to_fixed) < 1.1


def test_another_patients_slice_is_not_trusted(slice_pair, stranger):
    other = stranger.slice_pair(np.random.default_rng(2), Scanner())
    assert not usreg.register_slice(slice_pair.fixed, other.moving, same_phase=True).trusted


def test_refuses_volumes_and_planes_that_cross(slice_pair, chest):
    with pytest.raises(InputError, match="expected a 2D image"):
        usreg.register_slice(slice_pair.fixed, chest.ct)
    with pytest.raises(InputError, match="30 degrees"):
        usreg.register_slice(slice_pair.fixed, slice_pair.moving.moved(motion(np.array([30.0, 0, 0]), np.zeros(3))))


def test_the_networks_answer_is_returned_and_judged(slice_pair, tmp_path):
    """A network that always answers "no motion"."""
    network = dahman.SliceNetwork(32)
    for parameter in network.head[-1].parameters():
        torch.nn.init.zeros_(parameter)
    (tmp_path / "still.safetensors").write_bytes(dahman.serialise(network))
    result = usreg.register_slice(slice_pair.fixed, slice_pair.moving, weights=tmp_path / "still.safetensors")
    np.testing.assert_allclose(result.moving_to_fixed, np.eye(4), atol=1e-5)
    assert not result.trusted
    assert result.signs["network_gap_mm"] == pytest.approx(slice_pair.error_mm(np.eye(4)), rel=0.25)


def test_the_encoder_is_resnet18_without_its_classifier():
    assert sum(parameter.numel() for parameter in dahman.resnet18().parameters()) == 11_689_512 - 513_000
