"""The package as a user installs it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]


def test_a_built_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    leftovers = shutil.ignore_patterns("*.egg-info", "__pycache__")  # an old file list would hide missing package data
    shutil.copytree(ROOT / "USVolumeRegistration", source / "USVolumeRegistration", ignore=leftovers)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)

    def python(*argv):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        return subprocess.check_output([sys.executable, *argv], cwd=tmp_path, env=environment, text=True)

    python("-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", source)
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("dist/*.whl"))
    shutil.rmtree(source)

    assert python("-c", "import usreg; print(usreg.__file__)").startswith(str(site))
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "usreg"}
    printed = python(site / "bin/usreg", "demo")
    after, before = map(float, re.search(r"True error: +(\S+) mm, from (\S+) mm", printed).groups())
    assert after < 1 < 10 < before
    with Image.open(tmp_path / "usreg-demo/before-after.png") as picture:
        assert picture.format == "PNG"
