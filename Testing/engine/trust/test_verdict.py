import json

import numpy as np
import pytest

import usreg
from benchmarks.impossible import KINDS, make_impossible
from benchmarks.looks import frames_of
from usreg.simulation import Scanner, mean_error_mm
from usreg.simulation.procedure import Procedure

CODES = {"speckle alone": "nothing-in-common", "no overlap": "nothing-in-common", "symmetric object": "symmetric"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_pair_with_no_right_answer_is_rejected_with_advice(kind):
    result = usreg.register(*make_impossible(kind, "simulated", seed=1))
    assert not result.trusted
    assert result.reason_code == CODES.get(kind, "no-fit")
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("kind", ["two patients", "mirror image", "no overlap"])
@pytest.mark.parametrize("source", ["echo", "brain"])
def test_real_anatomy_with_no_right_answer_is_rejected(real_data, source, kind):
    assert not usreg.register(*make_impossible(kind, source, seed=1)).trusted


@pytest.mark.parametrize("squash", [(1, 1, 1), (1, 1, 0), (1, 0, 0)], ids=["ball", "tube", "sheet"])
def test_a_noiseless_symmetric_phantom_is_rejected_even_against_itself(squash):
    offsets = np.moveaxis(np.indices((56, 56, 56)) - 27.5, 0, -1)
    shell = 30 + 200 * np.exp(-(((np.linalg.norm(offsets * squash, axis=-1) - 15) / 3) ** 2))
    phantom = usreg.Volume(shell, np.eye(4))
    assert not usreg.register(phantom, phantom).trusted


def test_the_heartbeat_shows_in_the_expected_error_and_then_in_the_verdict():
    procedure = Procedure(1, 64, scanner=Scanner(rays=(40, 40, 80)))
    frames = [procedure.scan(procedure.heart.at(phase), np.eye(4), n) for n, phase in enumerate((0, 0, 0.13, 0.38))]
    same, near, systole = (usreg.register(frames[0], frame) for frame in frames[1:])
    assert near.expected_error_mm > 2 * same.expected_error_mm
    assert near.trusted
    assert mean_error_mm(frames[0], near.moving_to_fixed, np.eye(4)) < near.expected_error_mm
    assert (systole.trusted, systole.reason_code) == (False, "deformed")


def test_real_frames_at_other_phases_are_rejected(real_data):
    frames = usreg.read_sequence(real_data / "echo/aortic-root-4d.nii.gz").frames
    for frame in frames[1:5]:
        result = usreg.register(frames[0], frame)
        assert not result.trusted
        assert "same cardiac phase" in result.reason


@pytest.mark.parametrize("frame", [0, 2, 3, 4])
def test_fresh_speckle_does_not_hide_the_heartbeat(real_data, frame):
    rng, loop = np.random.default_rng(frame), frames_of("echo/aortic-root-4d")
    assert not usreg.register(*(loop[n].look(np.eye(4), 64, rng) for n in (frame, frame + 1))).trusted
