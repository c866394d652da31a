"""One list with every kind of row, and its report."""

import csv
import hashlib
import json
import shutil
from base64 import b64decode
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

import usreg
from Testing.engine.loops import biplane, heartbeat, live, write_loop
from Testing.engine.samples import speckle
from usreg.align.weights import SHIPPED
from usreg.cli import main
from usreg.ct.choices import Views
from usreg.ct.points import write_points
from usreg.files import read_transform, write_volume
from usreg.files.choices import Choice
from usreg.simulation import Heart, Scanner, mean_error_mm
from usreg.simulation.chest import Chest

BATCH = ["batch", "study.csv", "-o", "out"]
MARKUP = '<script>alert("x")</script><img src=x> & Røise'


def write_list(*rows):
    with Path("study.csv").open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, dict.fromkeys(column for row in rows for column in row))
        writer.writeheader()
        writer.writerows(rows)


def table(name="results.csv"):
    with Path("out", name).open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def mark(name, fixed, moving_to_fixed, off_mm=0.0):
    """Five points in the fixed sector and their true twins, the first of which is misplaced by `off_mm`."""
    voxels = np.random.default_rng(0).choice(np.argwhere(fixed.voxels)[:, ::-1], 5)
    points = np.c_[voxels, np.ones(5)] @ fixed.voxel_to_world.T
    twins = points @ np.linalg.inv(moving_to_fixed).T
    twins[0, 0] += off_mm
    write_points(points[:, :3], Path(f"{name}-fixed.mrk.json"))
    np.savetxt(f"{name}-moving.csv", twins[:, :3], delimiter=",")
    return {"fixed_landmarks": f"{name}-fixed.mrk.json", "moving_landmarks": f"{name}-moving.csv"}


class Page(HTMLParser):
    def __init__(self, path="out/report.html"):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def after(self, text, count):
        return self.texts[self.texts.index(text) + 1 :][:count]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, simulated_pair):
    chest, pair = Chest.procedural(Heart(20), spacing_mm=2.0), simulated_pair
    view = chest.view(chest.probe(np.random.default_rng(0), flat=False), Scanner(), flat=False, size=80, seed=0)
    planes, frames = chest.slice_pair(np.random.default_rng(2), Scanner()), [live()[n] for n in (2, 4, 8, 9)]
    noise = usreg.Volume(speckle(pair.fixed.voxels.shape), pair.fixed.voxel_to_world)
    volumes = {"fixed": pair.fixed, "moving": pair.moving, "noise": noise, "us": view.fixed, "ct": chest.ct}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("study"))
        for name, volume in (volumes | {"plane": planes.fixed, "slice": planes.moving}).items():
            write_volume(volume, f"{name}.nrrd")
        write_points(chest.esophagus, Path("line.mrk.json"))
        write_loop("beat.seq.nrrd", heartbeat())
        write_loop("live.seq.nrrd", [frame.volume for frame in frames])
        both = {"fixed": "fixed.nrrd", "moving": "moving.nrrd"}
        in_ct = {"us": "us.nrrd", "ct": "ct.nrrd", "esophagus": "line.mrk.json", "same_phase": "yes"}
        tracked = {"reference": "beat.seq.nrrd", "sequence": "live.seq.nrrd", "landmark_frame": "3"}
        misplaced = mark("b", pair.fixed, pair.moving_to_fixed, off_mm=10)
        write_list(
            {"Patient": "007", "status": "-1.5", **both, **mark("a", pair.fixed, pair.moving_to_fixed)},
            {"Patient": MARKUP, "=note": "@x", **both, "moving_frame": "0", **misplaced},
            {"Patient": "P3", **in_ct, **mark("c", view.fixed, view.moving_to_fixed)},
            {"Patient": "P4", "fixed": "plane.nrrd", "ct": "slice.nrrd", "same_phase": "TRUE"},
            {"Patient": "P5", **tracked, **mark("d", heartbeat()[0], frames[3].moving_to_fixed)},
            {"Patient": "P6", **both, "moving": "noise.nrrd", **mark("e", pair.fixed, pair.moving_to_fixed)},
            {"Patient": "P7", **both, "moving": "<b>absent.nrrd"},
        )
        assert main([*BATCH, "--report"]) == 2
    return folder, view, planes, frames


@pytest.fixture
def study(finished, tmp_path, monkeypatch):
    """A working copy. Gives the true answers for the CT, the slice and the tracked frames."""
    monkeypatch.chdir(shutil.copytree(finished[0], tmp_path / "study"))
    return finished[1:]


def test_each_kind_of_row_finds_its_known_answer(study):
    (view, planes, frames), rows = study, table()
    assert [row["task"] for row in rows[1:5]] == ["register", "locate", "locate", "track"]
    assert [row["status"] for row in rows] == ["trusted"] * 4 + ["not trusted"] * 2 + ["failed"]
    assert view.error_mm(read_transform(Path("out", rows[2]["transform"]))) < 2
    assert planes.error_mm(read_transform(Path("out", rows[3]["transform"]))) < 1.1

    assert (rows[4]["frames"], rows[4]["frames_lost"], rows[4]["frame"]) == ("4", "1", "3")
    assert Path("out", rows[4]["transform"]).is_file()
    last = table(rows[4]["transform"].replace(".seq.mrb", ".csv"))[-1]
    found = np.vstack([[[float(last[f"m{r}{c}"]) for c in range(4)] for r in range(3)], [0, 0, 0, 1]])
    assert mean_error_mm(heartbeat()[0], found, frames[3].moving_to_fixed) < 2


def test_landmarks_measure_the_error(study):
    exact, misplaced, in_ct, unmarked, tracked, rejected, _ = table()
    for row in (exact, in_ct, tracked):
        assert float(row["landmark_error_mm"]) < 2 < 5 < float(row["landmark_error_before_mm"])
    assert float(misplaced["landmark_error_max_mm"]) == pytest.approx(10, abs=1)
    assert float(misplaced["landmark_error_mm"]) == pytest.approx(2, abs=1)
    assert float(rejected["landmark_error_mm"]) > 5
    assert (exact["landmarks"], unmarked["landmarks"], unmarked["landmark_error_mm"]) == ("5", "", "")


def test_the_lists_columns_are_kept_as_text(study):
    first, second, *_, failed = table()
    assert (first["Patient"], first["list_status"], first["status"]) == ("007", "-1.5", "trusted")
    assert (second["Patient"], second["'=note"], failed["Patient"]) == (MARKUP, "'@x", "P7")


def test_each_result_says_what_made_it(study):
    rows, digest = table(), hashlib.sha256(SHIPPED.read_bytes()).hexdigest()[:16]
    assert {row["version"] for row in rows[:-1]} == {usreg.__version__}
    assert [rows[n]["weights"] for n in (0, 2, 4)] == [f"shipped sha256:{digest}", "none", f"shipped sha256:{digest}"]
    assert json.loads(rows[2]["options"])["same_phase"] is True

    shutil.copy(SHIPPED, "mine.safetensors")
    write_list({"fixed": "beat.seq.nrrd", "moving": "live.seq.nrrd", "moving_frame": "2"})
    main([*BATCH, "--weights", "mine.safetensors", "--filter", "none"])
    (row,) = table()
    assert row["weights"] == f"custom sha256:{digest}"
    assert json.loads(row["options"]).items() >= {"method": "default", "filter": "none", "moving_frame": "2"}.items()


def test_the_report_counts_sorts_and_loads_nothing(study):
    page, rows = Page(), table()
    assert page.after("All", 4) == ["7", "1", "2", "4"]
    errors = [float(row["landmark_error_mm"]) for row in rows[:2]]
    figures = [2, np.median(errors), np.percentile(errors, 90), max(errors)]
    assert list(map(float, page.after("Landmarks, trusted", 4))) == pytest.approx(figures, abs=0.006)
    assert [given["id"] for tag, given in page.tags if tag == "article"] == [f"line-{n}" for n in (8, 6, 7, 2, 3, 4, 5)]

    assert MARKUP in page.texts and not {"script", "b", "link"} & {tag for tag, _ in page.tags}
    assert all(given["href"].startswith("#line-") for _, given in page.tags if "href" in given)
    sources = [given["src"].removeprefix("data:image/jpeg;base64,") for _, given in page.tags if "src" in given]
    pictures = [np.asarray(Image.open(BytesIO(b64decode(source))), dtype=float) for source in sources]
    assert len(pictures) == 7  # none for the failed row, and a plot too for the tracked one
    blue = pictures[5][..., 2]  # the CT's blood, in the second row, lies where the echo above it is dark
    step = (len(blue) - 100) // 2
    echo, ct = (blue[top : top + step - 40, 20:1116] for top in (50, 50 + step))
    assert echo[(echo > 10) & (ct > 150)].mean() < 0.7 * echo[(echo > 10) & (ct < 110)].mean()


def test_a_second_run_computes_nothing_and_leaves_no_stale_file(study, capsys):
    before, page = table(), Path("out/report.html").read_bytes()
    assert main([*BATCH, "--report"]) == 2
    assert "6 kept from an earlier run" in capsys.readouterr().out
    assert (table(), Path("out/report.html").read_bytes()) == (before, page)

    for name in ("live.seq.nrrd", "line.mrk.json"):
        Path(name).unlink()
    assert main(BATCH) == 2
    kept = {row["transform"] for row in table()} - {""}
    assert len(kept) == 3
    assert {path.name for path in Path("out").glob("[!.]*")} == kept | {"results.csv", "earlier-report.html"}

    Path("out/report.html").write_text("my own")
    main(BATCH)
    assert Path("out/report.html").read_text() == "my own"


def test_a_ct_is_shown_on_the_frame_that_was_located(study):
    view = study[0]
    noise = usreg.Volume(speckle(view.fixed.voxels.shape) * (view.fixed.voxels > 0), view.fixed.voxel_to_world)
    write_loop("loop.seq.nrrd", [noise, noise, view.fixed])
    views = Views.read(Choice(Path("loop.seq.nrrd"), "1-2"), Path("ct.nrrd"), Path("line.mrk.json"), None, None)
    result = views.locate(same_phase=True, device="cpu")
    assert view.error_mm(result.moving_to_fixed) < 2
    assert result.options["us_frame"] == "1-2"
    np.testing.assert_array_equal(views.shown(result)[0].voxels, view.fixed.voxels)


def test_a_picture_that_fails_does_not_cost_the_result(study, monkeypatch):
    before = table()
    monkeypatch.setattr("usreg.reports.picture.resample", Mock(side_effect=MemoryError))
    main([*BATCH, "--report"])
    assert table() == before
    assert "not enough memory" in Page().after("No picture", 1)[0]


def test_a_row_that_asks_for_the_impossible_says_why(study):
    in_ct, tracked = {"us": "us.nrrd", "ct": "ct.nrrd"}, {"reference": "beat.seq.nrrd", "sequence": "live.seq.nrrd"}
    marks = {"fixed_landmarks": "a-moving.csv", "moving_landmarks": "a-moving.csv"}
    cases = {
        "takes no fixed_mask": in_ct | {"fixed_mask": "us.nrrd"},
        "both a ct and a sequence": in_ct | tracked,
        "yes, no or empty": in_ct | {"same_phase": "perhaps"},
        "share of the heartbeat": in_ct | {"phase": "systole"},
        "the ct cell is empty": {"us": "us.nrrd"},
        "landmark_frame must name": tracked | marks,
        "no frame 4": tracked | marks | {"landmark_frame": "4"},
        "or neither": in_ct | {"fixed_landmarks": "a-moving.csv"},
        "has 5 landmarks and": in_ct | marks | {"moving_landmarks": "line.mrk.json"},
    }
    write_list(*cases.values())
    assert main([*BATCH, "--report"]) == 2
    for cause, row in zip(cases, table(), strict=True):
        assert (row["status"], cause in row["reason"]) == ("failed", True), row["reason"]


def test_a_tracked_row_of_2d_images_has_its_overlay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_loop("beat.seq.nrrd", heartbeat())
    write_loop("live.seq.nrrd", [frame.volume for frame in biplane()[:3]])
    write_list({"reference": "beat.seq.nrrd", "sequence": "live.seq.nrrd"})
    main([*BATCH, "--report"])
    _, overlay = (given["src"].partition(",")[2] for _, given in Page().tags if "src" in given)
    red, green, _ = np.asarray(Image.open(BytesIO(b64decode(overlay))), dtype=float)[60:-60].transpose(2, 0, 1)
    red, green = (np.array_split(colour, 2, axis=1)[1] for colour in (red, green))
    both = (red > 30) & (green > 30)
    assert both.mean() > 0.2 and np.corrcoef(red[both], green[both])[0, 1] > 0.7
