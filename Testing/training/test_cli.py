"""From recordings to weights that the engine takes."""

import csv
import json

import numpy as np
import pytest
import torch
from PIL import Image

import usreg
from training.cli import main
from usreg.align.weights import SHIPPED, read_descriptor
from usreg.compute.backend import CPU
from usreg.papers.thesis import ThesisEstimator, weights
from usreg.papers.thesis.network import AffineNetwork


def training(command, *paths):
    """Each {} in `command` is the next path."""
    remaining = iter(paths)
    return main([str(next(remaining)) if word == "{}" else word for word in command.split()])


def errors_mm(run):
    return [entry["error_mm"] for entry in json.loads((run / "validation.json").read_text())]


def test_fine_tuning_from_a_cache_gives_weights_that_register(tmp_path, patients, simulated_pair, monkeypatch):
    monkeypatch.setattr("training.descriptor.task.VALIDATION_PAIRS", 4)
    cache, run = tmp_path / "cache", tmp_path / "run"
    assert training("prepare --data {} --cache {}", patients, cache) == 0
    assert training("train --cache {} --out {} --steps 2 --batch 1 --validations 1", cache, run) == 0
    sides = json.loads((run / "split.json").read_text())
    assert len(sides["held_out"]) == 1
    assert sorted(sides["training"] + sides["held_out"]) == ["patient-0", "patient-1", "patient-2"]
    tuned = read_descriptor(run / "weights.safetensors")
    assert tuned.quick is None
    assert not torch.equal(tuned.head.conv.weight, read_descriptor(SHIPPED).head.conv.weight)
    result = usreg.register(simulated_pair.fixed, simulated_pair.moving, weights=run / "weights.safetensors")
    assert simulated_pair.error_mm(result.moving_to_fixed) < 1.5


def test_a_quick_network_is_added_beside_the_large_one(tmp_path, simulated_pair, monkeypatch):
    monkeypatch.setattr("training.descriptor.task.VALIDATION_PAIRS", 2)
    assert training("train --set quick=true --steps 2 --batch 1 --validations 1 --out {}", tmp_path) == 0
    both, shipped = read_descriptor(tmp_path / "weights.safetensors"), read_descriptor(SHIPPED)
    assert torch.equal(both.head.conv.weight, shipped.head.conv.weight)
    assert both.quick.head.conv.weight.numel() < both.head.conv.weight.numel()
    result = usreg.register(simulated_pair.fixed, simulated_pair.moving, weights=tmp_path / "weights.safetensors")
    assert simulated_pair.error_mm(result.moving_to_fixed) < 1.5


def test_a_short_run_lowers_the_validation_error(tmp_path):
    """From weights whose last layer has forgotten its answer: from scratch, a fall takes minutes."""
    network, size = weights.read(weights.SHIPPED, "bilateral")
    network.affine.load_state_dict(AffineNetwork(size.side).affine.state_dict())
    (start := tmp_path / "start").write_bytes(weights.serialise(network, size, "bilateral"))
    options = f"--steps 40 --validations 1 --held-out 0.5 --set simulated_patients=4 --set side={size.side}"
    assert training(f"train --preset thesis-small {options} --start {{}} --out {{}}", start, tmp_path / "run") == 0
    before, after = errors_mm(tmp_path / "run")
    assert after < 0.9 * before


def test_the_full_size_takes_a_step_saves_and_loads(tmp_path, monkeypatch):
    monkeypatch.setattr("training.thesis.task.ThesisTask.validate", lambda _: {})  # minutes at this size
    monkeypatch.setattr("training.thesis.recipe.VOLUME_SIDES", (48, 48))
    assert training("train --network thesis --steps 1 --batch 2 --set simulated_patients=2 --out {}", tmp_path) == 0
    network, size = weights.read(tmp_path / "weights.safetensors", "bilateral")
    assert (size.side, size.fitted) == (128, False)
    assert network.affine.weight.abs().max().item() == pytest.approx(1e-3, rel=0.01)  # Adam's first step from zero


def test_an_experiment_on_recordings_writes_its_table_and_plot(tmp_path, patients, simulated_pair):
    options = "--preset thesis-small --folds 2 --seeds 2 --steps 2 --batch 2 --validations 1"
    assert training(f"experiment cross-validation precision {options} --data {{}} --out {{}}", patients, tmp_path) == 0
    rows = list(csv.DictReader((tmp_path / "precision.csv").read_text().splitlines()))
    assert len({(row["arm"], row["patient"], row["method"], row["seed"]) for row in rows}) == len(rows) == 36

    def mean(method, column):
        return np.mean([float(row[column]) for row in rows if (row["arm"], row["method"]) == ("full", method)])

    assert mean("default", "error_mm") < 1 < 3 < mean("nothing", "error_mm")
    assert mean("default", "ncc") > mean("nothing", "ncc") + 0.05
    assert f"| all folds | 3 | {mean('nothing', 'ncc'):.3f} |" in (tmp_path / "cross-validation.md").read_text("utf-8")
    for words in ("Peak memory", "mm over seeds", "at step | 0 | 2 |"):
        assert words in (tmp_path / "precision.md").read_text(encoding="utf-8")
    assert len(Image.open(tmp_path / "precision.png").getcolors(2**24)) > 3

    barely_trained = tmp_path / "end-diastole-bilateral-full/fold-1/weights.safetensors"
    found = ThesisEstimator(barely_trained, "bilateral", CPU).motion(simulated_pair.fixed, simulated_pair.moving)
    assert simulated_pair.error_mm(found) == pytest.approx(simulated_pair.error_mm(np.eye(4)), abs=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--steps 0", "at least 1"),
        ("--learning-rate nan", "at least"),
        ("--data nowhere", "no such folder"),
        ("--cache nowhere", "nothing is prepared"),
        ("--start nowhere", "no such weights file"),
        ("--set colour=red", "must be one of quick, scenes"),
        ("--start= --set quick=true", "added to trained weights"),
        ("--set scenes=0", "expected a value like 400"),
        ("--network thesis --preset descriptor", "trains the descriptor network"),
        ("--network thesis --set filter=median", "one of bilateral"),
        ("--network thesis --batch 1", "a batch of 2"),
        pytest.param("--device cuda", "no CUDA", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU")),
    ],
)
def test_bad_input_is_refused_in_a_line(tmp_path, capsys, options, message):
    assert training(f"train {options} --out {{}}", tmp_path) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
