import gzip
import os
import struct
import subprocess
import sys
from unittest.mock import Mock

import pytest

from Testing.engine.samples import dicom, oblique_volume, save, speckle
from usreg.cli import main
from usreg.files import write_volume


def run(code, *argv, **options):
    return subprocess.run([sys.executable, "-c", code, *argv], capture_output=True, text=True, **options)


@pytest.mark.parametrize("argv", [["--help"], *([name, "--help"] for name in ("register", "batch", "demo", "track"))])
def test_help_needs_no_heavy_import(argv):
    code = "import sys, usreg.cli; print(usreg.cli.main(), {'torch', 'SimpleITK', 'numpy'} & sys.modules.keys())"
    output = run(code, *argv).stdout
    assert output.startswith("usage: usreg")
    assert output.endswith("0 set()\n")


@pytest.mark.parametrize("argv", [[], ["register", "a"], ["register", "a", "b", "--filter", "median"], ["batch", "a"]])
def test_bad_usage_returns_2(argv, capsys):
    assert main(argv) == 2
    assert "usage:" in capsys.readouterr().err


def test_an_error_is_one_line_whatever_the_name(capsys):
    assert main(["register", "a\nb.nrrd", "c.nrrd"]) == 2
    assert capsys.readouterr().err == "usreg: a\\nb.nrrd: cannot be read: No such file or directory\n"


def test_what_itk_prints_by_itself_is_not_shown(tmp_path):
    write_volume(oblique_volume(), tmp_path / "a.mha")
    os.truncate(tmp_path / "a.mha", 5000)
    command = [sys.executable, "-m", "usreg", "register", "a.mha", "a.mha"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "usreg: a.mha: the file is truncated or damaged, or is not what its extension says\n"


def test_a_count_of_dimensions_that_would_abort_itk(tmp_path):
    write_volume(oblique_volume(), tmp_path / "a.mha")
    counts = ("35", "-3", "999999999999")
    for count in counts:
        damaged = (tmp_path / "a.mha").read_bytes().replace(b"NDims = 3", f"NDims = {count}".encode())
        (tmp_path / f"a{count}.mha").write_bytes(damaged)
    code = "import sys, usreg.cli; print(*(usreg.cli.main(['register', name, name]) for name in sys.argv[1:]))"
    done = run(code, *(f"a{count}.mha" for count in counts), cwd=tmp_path)
    assert (done.stdout, done.stderr.count("2 to 4 dimensions")) == ("2 2 2\n", 3)


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_a_tiny_file_that_claims_a_huge_volume_is_refused_under_a_memory_cap(tmp_path):
    for name in ("a.nrrd", "a.mha", "a.nii"):
        write_volume(oblique_volume(), tmp_path / name)
        data = (tmp_path / name).read_bytes().replace(b"24 22 20", b"9000 9000 9000", 1)
        (tmp_path / name).write_bytes(data.replace(struct.pack("<3h", 24, 22, 20), struct.pack("<3h", *[9000] * 3), 1))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress((tmp_path / "a.nii").read_bytes()))
    (tmp_path / "long.nrrd").write_bytes(
        b"NRRD0005\ntype: float\nencoding: raw\nendian: little\ndimension: 4\nsizes: 300 300 300 5000\n\n"
    )
    save(dicom(speckle(), Rows=9000, Columns=9000, NumberOfFrames=9000), tmp_path / "a.dcm")
    code = """
import resource, sys, torch
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()  # gigabytes in a CUDA build
resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**30,) * 2)
from usreg.cli import main
print(*{main(["register", name, name]) for name in sys.argv[1:]})
"""
    names = sorted(path.name for path in tmp_path.iterdir())
    done = run(code, *names, cwd=tmp_path, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})
    assert done.stdout == "2\n"
    assert [line.split(": ")[1] for line in done.stderr.splitlines() if "past the limit" in line] == names


def test_one_pair_stays_on_the_cpu_unless_the_gpu_is_asked_for(monkeypatch):
    devices = []
    for command in ("register", "track"):
        monkeypatch.setattr(f"usreg.cli.{command}.run", lambda args: devices.append(args.device))
    for words in ("register a b", "register a b --device cuda", "track a b -o c"):
        main(words.split())
    assert devices == ["cpu", "cuda", "auto"]


@pytest.mark.parametrize("text", ["0.7", "0,7", "70%", "70 %"])
def test_a_phase_is_a_share_or_a_percentage(text, monkeypatch):
    monkeypatch.setattr("usreg.ct.choices.Views.read", read := Mock(side_effect=KeyboardInterrupt))
    main(["locate", "us.nrrd", "ct.nrrd", "--phase", text])
    assert read.call_args.args[-1] == pytest.approx(0.7)
