"""The package as a user installs it."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from usreg.papers.thesis import weights

ROOT = Path(__file__).parents[1]
TORCHRUN = "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2 -m usreg"
BRIEFLY = "--preset thesis-small --steps 2 --batch 2 --validations 1 --set simulated_patients=2"


def python(site, folder, *argv):
    environment = {**os.environ, "PYTHONPATH": str(site)}
    return subprocess.check_output([sys.executable, *argv], cwd=folder, env=environment, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    source, site = folder / "source", folder / "site"
    leftovers = shutil.ignore_patterns("*.egg-info", "__pycache__")  # an old file list would hide missing package data
    for name in ("USVolumeRegistration", "training"):
        shutil.copytree(ROOT / name, source / name, ignore=leftovers)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    python(site, folder, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", source)
    python(
        site, folder, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *folder.glob("dist/*.whl")
    )
    shutil.rmtree(source)
    return site


def test_it_holds_the_engine_and_the_trainer_under_one_name(site, tmp_path):
    def modules(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.py")}

    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "usreg"}
    trainer = {"training" / path for path in modules(ROOT / "training")}
    assert modules(site / "usreg") == modules(ROOT / "USVolumeRegistration/usreg") | trainer
    assert python(site, tmp_path, "-c", "import usreg.training as t; print(t.__file__)").startswith(str(site))
    assert not [path for path in site.rglob("*.py") if re.search(rb"(?m)^ *(from|import) training", path.read_bytes())]


def test_the_demo_runs_outside_the_checkout(site, tmp_path):
    printed = python(site, tmp_path, site / "bin/usreg", "demo")
    after, before = map(float, re.search(r"True error: +(\S+) mm, from (\S+) mm", printed).groups())
    assert after < 1 < 10 < before
    with Image.open(tmp_path / "usreg-demo/before-after.png") as picture:
        assert picture.format == "PNG"


def test_training_runs_under_torchrun(site, tmp_path):
    assert "with 2 x cpu" in python(site, tmp_path, *f"{TORCHRUN} train {BRIEFLY} --device cpu --out run".split())
    assert [entry["step"] for entry in json.loads((tmp_path / "run/validation.json").read_text())] == [0, 2]
    assert weights.read(tmp_path / "run/weights.safetensors", "bilateral")[0].affine.weight.any()


def test_an_experiment_runs_under_torchrun(site, tmp_path):
    command = f"{TORCHRUN} experiment precision {BRIEFLY} --folds 2 --device cpu --out run"
    assert python(site, tmp_path, *command.split()).count("Peak memory") == 1
    rows = list(csv.DictReader((tmp_path / "run/precision.csv").read_text().splitlines()))
    assert len({(row["arm"], row["patient"], row["method"]) for row in rows}) == len(rows) == 2 * 2 * 3
    assert max(float(row["error_mm"]) for row in rows if row["method"] == "default") < 2
