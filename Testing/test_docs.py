"""The docs' examples run. Those for Slicer and for the live link run with their own tests."""

import argparse
import re
import runpy
import shutil
import sys

import numpy as np
import pytest

import usreg
from Testing.engine.loops import heartbeat, write_loop
from Testing.engine.samples import dicom, rigid, save
from Testing.examples import PAGES, ROOT, blocks, commands
from usreg.align.weights import SHIPPED
from usreg.cli import main, train
from usreg.files import write_volume
from usreg.papers import dahman
from usreg.simulation import Heart, Scanner
from usreg.simulation.chest import Chest


@pytest.fixture(scope="module")
def named_files(tmp_path_factory, simulated_pair):
    """Simulated stand-ins for the files that the examples take to be the reader's own."""
    folder = tmp_path_factory.mktemp("examples")
    planes = Chest.procedural(Heart(20), spacing_mm=2.4).slice_pair(np.random.default_rng(2), Scanner())
    volumes = {"us-2d": planes.fixed, "ct-slice": planes.moving, "case-2/reference": heartbeat()[4]}
    volumes |= dict.fromkeys(("fixed", "case-1/reference"), simulated_pair.fixed)
    volumes |= dict.fromkeys(("moving", "case-1/after"), simulated_pair.moving)
    for name, volume in volumes.items():
        write_volume(volume, folder / f"{name}.nrrd")
    for name in ("beat", "before", "case-2/beat"):
        write_loop(folder / f"{name}.seq.nrrd", heartbeat())
    write_loop(folder / "after.seq.nrrd", [volume.moved(rigid()) for volume in heartbeat()[5:] + heartbeat()[:5]])
    write_loop(folder / "procedure.seq.nrrd", heartbeat() * 2)
    save(dicom(heartbeat()[0].voxels), folder / "tee.dcm")
    (folder / "pairs.csv").write_text(*blocks("docs/command-line.md", "csv"))
    for run in ("mine", "slices"):
        (folder / "runs" / run).mkdir(parents=True)
    shutil.copy(SHIPPED, folder / "runs/mine/weights.safetensors")
    (folder / "runs/slices/weights.safetensors").write_bytes(dahman.serialise(dahman.SliceNetwork(32).eval()))
    return folder


RUN_HERE = [page for page in PAGES if "slicer" not in page and page != "docs/live.md"]


@pytest.mark.parametrize("page", [page for page in RUN_HERE if commands(page, "usreg") or blocks(page, "python")])
def test_the_examples_run(page, named_files, monkeypatch):
    monkeypatch.chdir(named_files)
    for words in commands(page, "usreg"):
        if words[0] in train.COMMANDS:
            continue
        untrained = "runs/slices/weights.safetensors" in words
        assert main(words) == (3 if untrained else 0), words
    exec("\n".join(blocks(page, "python")), {"usreg": usreg})


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_that_take_minutes_are_understood(page, monkeypatch):
    """Training and the benchmarks stop once their options are read."""
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(*arguments):
        parse(*arguments)
        raise StopIteration

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    started = commands(page, r"(?:\w+=\w+ )?(?:python|torchrun .*?) -m")
    for module, *words in started + [
        ["usreg", *words] for words in commands(page, "usreg") if words[0] in train.COMMANDS
    ]:
        module = "training" if module == "usreg" and words[0] in train.COMMANDS else module
        monkeypatch.setattr(sys, "argv", [module, *words])
        with pytest.raises(StopIteration):
            runpy.run_module(module, run_name="__main__")


def test_the_version_is_the_same_everywhere():
    for name in ("pyproject.toml", "CITATION.cff"):
        assert re.findall(r"^version\W+([\w.]+)", (ROOT / name).read_text("utf-8"), re.MULTILINE) == [usreg.__version__]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text("utf-8")):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
