"""A run that release dd33812 left after step 2 of 4, with its cache and the weights of a tiny network."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
import torch

from Testing.stored import STORED
from training.cli import main
from training.presets import PRESETS
from training.run_folder import LATER_OPTIONS, RunFolder
from usreg import InputError
from usreg.align.weights import read_descriptor


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(STORED / "training-dd33812.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


def test_the_weights_give_the_same_descriptors():
    network = read_descriptor(Path("run/weights.safetensors"))
    descriptors, salience = network(torch.linspace(-1, 1, 3 * 512).sin().view(1, 3, 8, 8, 8))
    assert descriptors[0, 0, :4].tolist() == pytest.approx([-0.2853, -0.2610, -0.0933, 0.2886], abs=2e-4)
    assert salience[0, :2].tolist() == pytest.approx([0.2446, 0.2296], abs=2e-4)


def test_the_run_resumes_from_its_cache(monkeypatch, capsys):
    monkeypatch.setattr("training.descriptor.task.VALIDATION_PAIRS", 4)
    before = json.loads(Path("run/validation.json").read_text())
    options = "--steps 4 --batch 1 --validations 2 --start start.safetensors --device cpu"
    assert main(f"train --cache cache --out run {options}".split()) == 0
    assert "resuming after step 2 of 4" in capsys.readouterr().out
    *kept, last = json.loads(Path("run/validation.json").read_text())
    assert (kept, last["step"]) == (before, 4)


@pytest.mark.parametrize("preset", ["thesis-coarse", "slices-small"])
def test_a_run_from_before_the_later_options_resumes_with_their_old_values_only(preset):
    config = asdict(PRESETS[preset].settings)
    options = {name: value for name, value in config["options"].items() if name not in LATER_OPTIONS[config["network"]]}
    Path("run/config.json").write_text(json.dumps(config | {"options": options}))
    assert RunFolder(Path("run")).open(config)["step"] == 2
    with pytest.raises(InputError, match="other options"):
        RunFolder(Path("run")).open(config | {"options": config["options"] | {"passes": 2}})
