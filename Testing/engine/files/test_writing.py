import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from Testing.engine.samples import oblique_volume, rigid
from usreg import InputError, read_volume
from usreg.files import check_outputs, read_transform, write_transform, write_volume
from usreg.files.atomic import atomic_write


@pytest.mark.parametrize("name", ["a.tfm", "a.txt", "a.h5", "a.mat", "Før etter.TFM"])
def test_a_transform_comes_back(tmp_path, name):
    write_transform(rigid(), tmp_path / name)
    np.testing.assert_allclose(read_transform(tmp_path / name), rigid(), atol=1e-12)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_file_takes_a_fixed_point_to_its_moving_point_in_lps(tmp_path):
    write_transform(rigid((0, 0, 0), (1, 2, 3)), tmp_path / "a.tfm")
    assert sitk.ReadTransform(str(tmp_path / "a.tfm")).TransformPoint((0, 0, 0)) == (1, 2, -3)


@pytest.mark.parametrize("cut", [0, 30, 60, 150])
def test_a_truncated_transform_is_refused(tmp_path, cut):
    path = tmp_path / "a.tfm"
    write_transform(rigid(), path)
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(InputError, match="damaged"):
        read_transform(path)


def test_unknown_extensions_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.tfm"):
        write_transform(rigid(), tmp_path / "a.json")
    with pytest.raises(InputError, match=r"must end in \.nrrd"):
        write_volume(oblique_volume(), tmp_path / "a.mhd")


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.tfm"
    path.write_text("earlier")
    with pytest.raises(InputError, match="cannot be written: No space"), atomic_write(path) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.tfm": "earlier"}


@pytest.mark.parametrize("name", ["a.nrrd", "a.nii", "a.nii.gz", "a.mha", "a.tfm", "a.mat"])
def test_a_disk_that_fills_up_leaves_the_earlier_file(tmp_path, name):
    resource = pytest.importorskip("resource")
    path, limits = tmp_path / name, resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_text("earlier")
    write, what, room = (
        (write_transform, rigid(), 100) if name in ("a.tfm", "a.mat") else (write_volume, oblique_volume(), 2000)
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(InputError, match=f"{name}: cannot be written"):
            write(what, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "earlier"}


@pytest.mark.skipif(sys.platform != "linux", reason="only there can a name be any bytes")
def test_a_name_that_is_not_utf_8_is_refused(tmp_path):
    path = tmp_path / "f\udcf8r.nrrd"
    path.touch()
    for use in (read_volume, lambda path: write_volume(oblique_volume(), path)):
        with pytest.raises(InputError, match="not valid UTF-8"):
            use(path)


def test_outputs_never_replace_inputs(tmp_path):
    series, volume, link = tmp_path / "series", tmp_path / "a.nrrd", tmp_path / "link.nrrd"
    series.mkdir()
    for path in (volume, series / "1.dcm"):
        path.touch()
    link.symlink_to(volume)
    for output in (volume, link, series / "../a.nrrd", series / "1.dcm"):
        with pytest.raises(InputError, match="it is an input"):
            check_outputs([output], [volume, series])
    with pytest.raises(InputError, match="two outputs"):
        check_outputs([tmp_path / "b.nrrd", series / "../b.nrrd"], [volume])


def test_what_a_killed_run_left_is_removed_and_a_living_ones_is_not(tmp_path):
    code = """
import os, sys
from usreg.files.atomic import atomic_write, written_together
with written_together():
    for name in "ab":
        with atomic_write(name) as scratch:
            scratch.write_text("killed")
    os._exit(9)
"""
    (tmp_path / "a").write_text("earlier")
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 9
    assert len(list(tmp_path.glob(".usreg-*/[ab]"))) == 2
    with atomic_write(tmp_path / "c") as living:
        living.write_text("first")
        with atomic_write(tmp_path / "d") as other:
            other.write_text("second")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "earlier", "c": "first", "d": "second"}


def test_the_scratch_folder_has_the_rights_of_any_other(tmp_path):
    (tmp_path / "usual").mkdir()
    with atomic_write(tmp_path / "a") as scratch:
        scratch.touch()
        assert scratch.parent.stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_on_windows_itk_runs_under_a_utf_8_locale(tmp_path, monkeypatch):
    locales, seen, write = ["Norwegian.1252"], [], sitk.WriteImage
    monkeypatch.setattr("usreg.files.formats._WINDOWS", True)
    monkeypatch.setattr("locale.setlocale", lambda _category, new=None: locales.append(new) if new else locales[-1])
    monkeypatch.setattr(sitk, "WriteImage", lambda *arguments: seen.append(locales[-1]) or write(*arguments))
    write_volume(oblique_volume(), tmp_path / "Røise.nrrd")
    assert (seen, locales[-1]) == ([".UTF-8"], "Norwegian.1252")
