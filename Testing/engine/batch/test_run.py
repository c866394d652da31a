import csv
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path
from threading import Event

import numpy as np
import pytest

import usreg
from Testing.engine.loops import heartbeat
from Testing.engine.samples import rigid
from usreg.batch import records
from usreg.cli import main
from usreg.files import read_transform, write_transform, write_volume
from usreg.files.choices import Choice
from usreg.simulation import mean_error_mm

pytestmark = pytest.mark.usefixtures("volumes")
BATCH = ["batch", "pairs.csv", "-o", "out"]
GOOD, SAME, NO_MATCH = "fixed.nrrd,moving.nrrd", "fixed.nrrd,fixed.nrrd", "fixed.nrrd,noise.nrrd"


def write_list(*rows):
    Path("pairs.csv").write_text("\n".join(["fixed,moving", *rows]))


def results():
    with Path("out/results.csv").open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def transforms():
    return [path.name for path in Path("out").glob("*.tfm")]


@pytest.fixture
def before_each(monkeypatch):
    """Run a function before each real registration, and get the list of moving volumes that were registered."""
    register, names = usreg.register, []

    def watch(action=lambda: None):
        def watched(fixed, moving, **options):
            action()
            names.append(Path(moving[0].name).name)
            return register(fixed, moving, **options)

        monkeypatch.setattr("usreg.recordings.register", watched)
        return names

    return watch


def test_a_bad_row_costs_only_itself(simulated_pair, volumes, monkeypatch, capsys):
    write_list("fixed.nrrd,absent.nrrd", "fixed.nrrd", NO_MATCH, GOOD)
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(volumes.parent)
        assert main(["batch", str(volumes / "pairs.csv"), "-o", str(volumes / "out")]) == 2
    rows = results()
    assert [row["status"] for row in rows] == ["failed", "failed", "not trusted", "trusted"]
    assert "absent.nrrd: cannot be read" in rows[0]["reason"]
    assert "line 3: failed: the moving cell is empty" in capsys.readouterr().err
    assert transforms() == [rows[3]["transform"]]
    assert simulated_pair.error_mm(read_transform(Path("out", rows[3]["transform"]))) < 1


def test_an_interrupted_run_resumes(before_each):
    def interrupt_the_second():
        if next(calls):
            raise KeyboardInterrupt

    write_list(GOOD, SAME)
    calls = count()
    registered = before_each(interrupt_the_second)
    assert main(BATCH) == 130
    before_each()
    assert main(BATCH) == 0
    assert sorted(registered) == ["fixed.nrrd", "moving.nrrd"]
    assert len(transforms()) == 2


def test_no_stale_result_is_kept(simulated_pair, before_each):
    write_list(GOOD)
    registered = before_each()
    assert main(BATCH) == main(BATCH) == 0
    assert len(registered) == 1
    assert main([*BATCH, "--filter", "none"]) == 0
    assert len(registered) == 2
    main([*BATCH, "--method", "local"])
    assert len(registered) == 3

    times = Path("moving.nrrd").stat()
    write_volume(
        usreg.Volume(usreg.read_volume("noise.nrrd").voxels, simulated_pair.moving.voxel_to_world), "moving.nrrd"
    )
    os.utime("moving.nrrd", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert main(BATCH) == 3
    assert transforms() == []


def test_a_change_to_the_code_is_never_missed(before_each, monkeypatch, tmp_path):
    copy = shutil.copytree(records.PACKAGE, tmp_path / "engine", ignore=shutil.ignore_patterns("*.safetensors"))
    monkeypatch.setattr(records, "PACKAGE", copy)
    code, original = copy / "options.py", (copy / "options.py").read_bytes()
    write_list(SAME)
    registered = before_each(lambda: code.write_bytes(original + b"# changed during the run"))
    assert main(BATCH) == 0
    code.write_bytes(original)
    before_each()
    assert main(BATCH) == main(BATCH) == 0
    assert len(registered) == 2
    code.write_bytes(original + b"# changed between runs")
    assert main(BATCH) == 0
    assert len(registered) == 3


def test_loops_with_and_without_named_frames(loops):
    diastole = min(range(8), key=lambda n: abs((loops[n].phase + 0.5) % 1 - 0.5))
    rows = ["fixed,moving,Fixed R-waves,moving frames", "beat.seq.nrrd,turned.seq.nrrd,,"]
    rows.append(f"beat.seq.nrrd,turned.seq.nrrd,0.0 1.0,{diastole} {(diastole + 3) % 8}")
    Path("pairs.csv").write_text("\n".join(rows))
    assert main(BATCH) == 0
    assert len(list(Path("out/.usreg-records").iterdir())) == len(transforms()) == 2
    for name in transforms():
        assert mean_error_mm(heartbeat()[0], read_transform(Path("out", name)), loops[0].moving_to_fixed) < 2


def test_the_next_pair_is_read_during_a_registration(before_each, monkeypatch):
    write_list(SAME, GOOD)
    read, second_is_read, overlapped = Choice.read_sequence, Event(), []

    def noting(choice):
        if choice.path.name == "moving.nrrd":
            second_is_read.set()
        return read(choice)

    monkeypatch.setattr(Choice, "read_sequence", noting)
    before_each(lambda: overlapped.append(second_is_read.wait(60)))
    assert main(BATCH) == 0
    assert overlapped == [True, True]


def test_no_cell_runs_as_a_formula():
    write_list('"=HYPERLINK(""x"")",+1', "-1+2,@SUM(A1)")
    assert main(BATCH) == 2
    assert [cell for row in results() for cell in row.values() if cell.startswith(("=", "+", "-", "@"))] == []
    assert results()[0]["fixed"] == '\'=HYPERLINK("x")'


@pytest.mark.skipif(sys.platform != "linux", reason="other systems name files in Unicode under any locale")
def test_names_that_the_locale_cannot_hold_get_a_clear_message():
    Path("pairs.csv").write_text("fixed,moving\nfixed.nrrd,før.nrrd", encoding="utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([sys.executable, "-m", "usreg", *BATCH], capture_output=True, text=True, env=ascii_only)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "line 2" in done.stderr and "PYTHONUTF8=1" in done.stderr


def test_the_list_is_never_overwritten_and_bad_weights_stop_the_run(capsys):
    write_list(GOOD, SAME)
    Path("results.csv").write_text(Path("pairs.csv").read_text())
    assert main(["batch", "results.csv", "-o", "."]) == main([*BATCH, "--weights", "noise.nrrd"]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 2
    assert Path("results.csv").read_text() == Path("pairs.csv").read_text()
    assert not Path("out").exists()


def test_torchrun_ranks_share_the_list(simulated_pair):
    write_list(SAME, GOOD, "moving.nrrd,moving.nrrd")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    done = subprocess.run([*torchrun, "--nproc-per-node=2", "-m", "usreg", *BATCH], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "2/2" in done.stderr  # the first rank's progress
    assert done.stdout.count("3 trusted, 0 not trusted, 0 failed\n") == 1
    assert [row["line"] for row in results()] == ["2", "3", "4"]
    assert simulated_pair.error_mm(read_transform(Path("out", results()[1]["transform"]))) < 1


def test_another_patients_list_never_replaces_a_result(volumes, capsys):
    write_list(GOOD)
    assert main(BATCH) == 0
    before = {path: path.read_bytes() for path in Path("out").glob("[!.]*")}
    Path("other").mkdir()
    for source, name in (("pairs.csv", "pairs.csv"), ("fixed.nrrd", "fixed.nrrd"), ("fixed.nrrd", "moving.nrrd")):
        shutil.copy(source, Path("other", name))
    assert main(["batch", "other/pairs.csv", "-o", "out"]) == 2
    assert "results of another list" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("out").glob("[!.]*")} == before

    moved = shutil.copytree(volumes, volumes.with_name("moved study"))
    assert main(["batch", str(moved / "pairs.csv"), "-o", str(moved / "out")]) == 0

    Path("out/.usreg-list").unlink()  # as in a folder from before lists were noted
    assert main(["batch", "other/pairs.csv", "-o", "out"]) == 0
    assert {path: Path("out/earlier-1", path.name).read_bytes() for path in before} == before


def test_a_second_batch_at_once_is_turned_away(before_each, capsys):
    write_list(SAME)
    statuses = []
    before_each(lambda: statuses.append(main(BATCH)))
    assert [main(BATCH), *statuses] == [0, 2]
    assert "another batch is writing" in capsys.readouterr().err


def test_masks_and_first_poses_work_as_the_options_do(simulated_pair):
    moving, away = simulated_pair.moving, rigid((0, 2.5, 0), (80, 0, 0))
    half = moving.voxels * (np.arange(moving.voxels.shape[2]) < 0.6 * moving.voxels.shape[2])
    write_volume(moving.moved(away), "far.nrrd")
    write_volume(usreg.Volume(half, away @ moving.voxel_to_world), "mask.nrrd")
    write_transform(simulated_pair.moving_to_fixed @ np.linalg.inv(away), "start.tfm")
    rows = ["", ",start.tfm", "mask.nrrd,start.tfm"]
    Path("pairs.csv").write_text(
        "\n".join(["fixed,moving,Moving mask,initial", *(f"fixed.nrrd,far.nrrd,{r}" for r in rows)])
    )
    assert main([*BATCH, "--method", "local"]) == 3
    lost, started, masked = results()
    assert lost["status"] == "not trusted"
    assert simulated_pair.error_mm(read_transform(Path("out", started["transform"])) @ away) < 1
    expected = usreg.register("fixed.nrrd", "far.nrrd", method="local", initial="start.tfm", moving_mask="mask.nrrd")
    np.testing.assert_allclose(read_transform(Path("out", masked["transform"])), expected.moving_to_fixed, atol=1e-3)
    assert masked["overlap"] != started["overlap"]

    write_volume(usreg.Volume(half * 0, moving.voxel_to_world), "mask.nrrd")
    main([*BATCH, "--method", "local"])
    assert results()[2]["status"] != "trusted"
