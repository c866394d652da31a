"""Finding recordings, the cache, and splits by patient."""

import re
import shutil
from dataclasses import replace
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from Testing.engine.samples import philips_cartesian, save, speckle
from training.cli import main
from training.patients import Preprocessing, find_recordings, folds, load_patients, split
from usreg.errors import OUT_OF_MEMORY, InputError
from usreg.files import write_volume


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


@given(st.integers(2, 40), st.floats(0.01, 0.99), st.integers(0, 99))
def test_a_split_puts_each_patient_on_one_side_and_leaves_neither_empty(count, share, seed):
    training, held_out = split(range(count), share, seed)
    assert sorted(training + held_out) == list(range(count))
    assert training and held_out
    assert abs(len(held_out) - share * count) <= 1


def test_folds_hold_each_patient_out_once():
    splits = folds(range(26), 5, seed=0)
    assert sorted(patient for _, held_out in splits for patient in held_out) == list(range(26))
    assert all(sorted(training + held_out) == list(range(26)) for training, held_out in splits)
    with pytest.raises(InputError, match="--folds"):
        folds(range(3), 5, seed=0)


def test_recordings_are_found_at_any_depth_and_other_files_are_passed_over(tmp_path, capsys):
    touch(tmp_path, "a/1.NRRD", "a/visit/2.mhd", "a/visit/2.raw", "a/notes.txt", "a/._1.nrrd", "b/notes.txt", "x.nrrd")
    for name in ("IM1", "IM2"):
        save(philips_cartesian(speckle()[None], (0.7, 0.7, 0.7)), tmp_path / "b" / name)
    found = {name: [path.name for path in paths] for name, paths in find_recordings(tmp_path).items()}
    assert found == {"a": ["1.NRRD", "2.mhd"], "b": ["IM1", "IM2"]}
    named = [line.split(": ")[0] for line in capsys.readouterr().err.splitlines()]
    assert named == [f"Skipped {tmp_path / patient / 'notes.txt'}" for patient in "ab"]


@pytest.mark.parametrize("preset", ["fine-tune", "thesis-small"])
def test_a_ct_a_mask_and_a_damaged_file_are_named_and_skipped(tmp_path, patients, simulated_pair, capsys, preset):
    data, echo = shutil.copytree(patients, tmp_path / "data"), simulated_pair.fixed
    write_volume(simulated_pair.ct(size=48, spacing_mm=4), data / "patient-0/ct.nrrd")
    write_volume(replace(echo, voxels=echo.voxels // 64), data / "patient-1/labels.nii.gz")
    touch(data, "patient-3/damaged.mha")
    prepare = ["prepare", "--preset", preset, "--data", str(data), "--cache", str(tmp_path / "cache")]
    assert main(prepare) == 0
    printed = capsys.readouterr()
    assert "6 recordings of 3 patients" in printed.out
    causes = r"ct\.nrrd: .*a CT", r"labels\.nii\.gz: .*a mask", r"damaged\.mha: .*damaged"
    assert all(re.match(f"Skipped .*{c}", line) for c, line in zip(causes, printed.err.splitlines(), strict=True))

    for number in range(3):
        shutil.rmtree(data / f"patient-{number}")
    assert main(prepare) == 2
    assert "nothing to train on" in capsys.readouterr().err


@pytest.mark.parametrize(("files", "cause"), [(["a/1.nrrd"], "damaged"), ([], OUT_OF_MEMORY)])
def test_a_presets_own_file_or_a_lack_of_memory_is_never_skipped(tmp_path, files, cause):
    touch(tmp_path, "a/1.nrrd")
    with pytest.raises(InputError, match=cause):
        load_patients(tmp_path, tmp_path / ".cache", Preprocessing("none", Mock(side_effect=InputError(cause))), files)


def test_volumes_without_patient_folders_are_refused(tmp_path):
    touch(tmp_path, "1.nrrd")
    with pytest.raises(InputError, match="a folder for each patient"):
        find_recordings(tmp_path)


def test_a_preset_takes_only_its_own_files(tmp_path):
    touch(tmp_path, "us/seen.nrrd", "us/unseen.nrrd")
    assert find_recordings(tmp_path, ["us/seen.nrrd"]) == {"us/seen.nrrd": [tmp_path / "us/seen.nrrd"]}
    with pytest.raises(InputError, match="needs us/lost"):
        find_recordings(tmp_path, ["us/lost.nrrd"])


def test_only_changed_recordings_are_preprocessed_again(tmp_path):
    data, cache, read = tmp_path / "data", tmp_path / "cache", []
    touch(data, "a/1.nrrd", "b/1.mhd", "b/1.raw", "c/1.nrrd")
    preprocessing = Preprocessing("text", lambda path: read.append(path.parent.name) or path.read_text())
    before = load_patients(data, cache, preprocessing)
    (data / "b/1.raw").write_text("other voxels")
    (data / "c/1.nrrd").unlink()
    after = load_patients(data, cache, preprocessing)
    assert read == ["a", "b", "c", "b"]
    assert [(patient.name, patient.recordings) for patient in after] == [("a", ["a/1.nrrd"]), ("b", ["b/1.mhd"])]
    assert after[0].fingerprint == before[0].fingerprint and after[1].fingerprint != before[1].fingerprint
    assert load_patients(None, cache, preprocessing) == after
    with pytest.raises(InputError, match="nothing is prepared"):
        load_patients(None, cache, preprocessing._replace(name="other"))
