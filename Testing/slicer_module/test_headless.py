"""The headless script as a process of its own, in a stand-in for Slicer's `--python-script`."""

import csv
import subprocess
import sys

import pytest
import SimpleITK as sitk

from Testing.slicer_host.shell import SOURCE
from Testing.slicer_module.places import TOLERANCE_MM
from usreg.files import read_transform

SCRIPT = SOURCE / "Resources/Scripts/headless.py"
WOULD_HANG = 99
SLICER = f"""
import os, runpy, sys
from Testing.slicer_host import boot
boot()
{{setup}}
del sys.argv[0]
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
except (Exception, KeyboardInterrupt):
    pass
os._exit({WOULD_HANG})  # Unless the script calls sys.exit, Slicer stays in its event loop.
"""


def run(*arguments, setup=""):
    command = [sys.executable, "-c", SLICER.format(setup=setup), SCRIPT, *arguments]
    return subprocess.run(command, cwd=SOURCE.parent, capture_output=True, text=True, timeout=300)


@pytest.fixture
def files(pair, tmp_path):
    for name in ("fixed", "moving"):
        sitk.WriteImage(getattr(pair, name).to_sitk(), tmp_path / f"{name}.nrrd")
    return tmp_path


def test_one_pair(pair, files):
    done = run("register", files / "fixed.nrrd", files / "moving.nrrd", "-o", files / "probe.tfm")
    assert done.returncode == 0, done.stderr
    assert pair.error_mm(read_transform(files / "probe.tfm")) < TOLERANCE_MM


def test_a_list_with_a_bad_row(pair, files):
    (files / "pairs.csv").write_text("fixed,moving\nfixed.nrrd,absent.nrrd\nfixed.nrrd,moving.nrrd\n")
    done = run("batch", files / "pairs.csv", "-o", files / "out")
    assert done.returncode == 2, done.stderr
    (transform,) = (files / "out").glob("*.tfm")
    assert pair.error_mm(read_transform(transform)) < TOLERANCE_MM
    assert len(list(csv.DictReader((files / "out/results.csv").read_text().splitlines()))) == 2


@pytest.mark.parametrize(
    ("setup", "status", "words"),
    [
        ("", 2, "usage"),
        ("sys.modules['usreg.cli'] = None", 1, "ModuleNotFoundError"),
        ("from USVolumeRegistrationLib import install; install.REQUIREMENTS = ['torch>=999']", 2, '"torch>=999"'),
    ],
    ids=["no arguments", "crash", "missing package"],
)
def test_failure_exits_with_a_status(setup, status, words):
    done = run(setup=setup)
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr


def test_the_script_is_ascii():
    assert SCRIPT.read_bytes().isascii()
