"""`usreg compare`: new weights beside the shipped ones."""

import csv
import json
import shutil

import pytest

from training.cli import main
from training.comparison.report import conclusion, report
from training.comparison.trials import RECORDED, Trial
from usreg.align import weights


@pytest.fixture
def run(tmp_path):
    """As training leaves it, with the shipped weights for new ones."""
    (tmp_path / "config.json").write_text(json.dumps({"network": "descriptor", "options": {}}))
    (tmp_path / "split.json").write_text(json.dumps({"training": ["patient-0"], "held_out": ["patient-1"]}))
    shutil.copy(weights.SHIPPED, tmp_path / "weights.safetensors")
    return tmp_path


def test_weights_that_have_forgotten_everything_lose_on_the_held_out_patient(run, patients, capsys):
    network = weights.read_descriptor(weights.SHIPPED)
    for parameter in network.parameters():
        parameter.detach().zero_()
    (run / "weights.safetensors").write_bytes(weights.serialise(network))
    assert main(["compare", str(run), "--data", str(patients), "--pairs", "6"]) == 0
    *known, recorded = csv.DictReader((run / "comparison.csv").read_text().splitlines())
    assert {row["patient"] for row in known} == {"patient-1"}
    assert (len({row["kind"] for row in known}), recorded["kind"]) == (6, RECORDED)
    (turned,) = (row for row in known if row["kind"] == "turned")
    assert float(turned["shipped_mm"]) < 1.5 < 10 < float(turned["new_mm"])
    assert (turned["shipped_trusted"], turned["new_trusted"]) == ("True", "False")
    assert capsys.readouterr().out == (run / "comparison.md").read_text()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("split.json", "", "no finished run"),
        ("split.json", '{"held_out": []}', "held no patient out"),
        ("split.json", '{"held_out": ["patient-9"]}', "lacks the held-out patient-9"),
        ("config.json", '{"network": "slices", "options": {}}', "no weights ship"),
        ("weights.safetensors", "damaged", "not a usreg weights file"),
    ],
)
def test_a_run_that_cannot_be_compared_is_refused(run, patients, capsys, name, content, message):
    (run / name).write_text(content)
    assert main(["compare", str(run), "--data", str(patients)]) == 2
    assert message in capsys.readouterr().err


RIGHT, ROUGH, REJECTED, MISLEADING = (0.3, True), (1.5, True), (30, False), (30, True)


def trials(count, shipped, new, kind="large"):
    return [Trial("a", kind, 2.0, *shipped, *new)] * count


@pytest.mark.parametrize(
    ("given", "start"),
    [
        (trials(6, REJECTED, RIGHT), "The new weights are better"),
        (trials(6, ROUGH, RIGHT), "The new weights are better: the new ones come clearly nearer"),
        (trials(5, REJECTED, RIGHT) + trials(50, RIGHT, RIGHT), "Keep the shipped weights: no difference"),
        (trials(6, RIGHT, REJECTED) + trials(20, ROUGH, RIGHT), "Keep the shipped weights: the new ones alone"),
        (trials(50, REJECTED, RIGHT) + trials(1, REJECTED, MISLEADING), "Keep the shipped weights: 1 wrong"),
    ],
)
def test_new_weights_must_win_beyond_chance_and_mislead_no_more(given, start):
    assert conclusion(given).startswith(start)


def test_pairs_of_unknown_motion_are_counted_apart():
    text = report(
        trials(3, REJECTED, RIGHT) + trials(1, MISLEADING, RIGHT) + trials(2, MISLEADING, MISLEADING, RECORDED)
    )
    assert "| All | 4 | 25% -> 100% | 0% -> 100% | 1 -> 0 | 30.00 -> 0.30 |" in text
    assert "2 -> 2 are trusted. In 2, both answers are trusted but disagree." in text
