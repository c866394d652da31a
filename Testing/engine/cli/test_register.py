import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from PIL import Image

from Testing.engine.samples import philips_cartesian, save, write_nrrd
from usreg import Volume, read_volume
from usreg.cli import main
from usreg.files import read_transform, write_transform, write_volume

pytestmark = pytest.mark.usefixtures("volumes")
PAIR = ["register", "fixed.nrrd", "moving.nrrd"]
NO_MATCH = ["register", "fixed.nrrd", "noise.nrrd"]


def test_every_output(simulated_pair, capsys):
    assert main([*PAIR, "-o", "out/a.tfm", "--resampled", "a.nii.gz", "--picture", "a.png", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["trusted"]
    assert simulated_pair.error_mm(read_transform("out/a.tfm")) < 1
    np.testing.assert_allclose(printed["moving_to_fixed"], read_transform("out/a.tfm"), atol=1e-9)
    by_itk = sitk.Resample(*map(sitk.ReadImage, ("moving.nrrd", "fixed.nrrd")), sitk.ReadTransform("out/a.tfm"))
    np.testing.assert_allclose(read_volume("a.nii.gz").voxels, sitk.GetArrayViewFromImage(by_itk), atol=1)
    with Image.open("a.png") as picture:
        assert picture.format == "PNG"


def test_an_initial_transform_masks_and_a_filter(simulated_pair, capsys):
    write_transform(simulated_pair.moving_to_fixed, "start.tfm")
    for role in ("fixed", "moving"):
        volume = getattr(simulated_pair, role)
        write_volume(Volume(volume.voxels > 0, volume.voxel_to_world), f"{role}-mask.nrrd")
    masks = ["--fixed-mask", "fixed-mask.nrrd", "--moving-mask", "moving-mask.nrrd"]
    assert main([*PAIR, "--initial", "start.tfm", *masks, "--filter", "none", "--device", "cpu", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert simulated_pair.error_mm(np.array(printed["moving_to_fixed"])) < 1
    assert printed["similarity_before"] == pytest.approx(printed["similarity_after"], abs=0.1)


@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("b.nii.gz", lambda voxels: voxels.astype(np.uint16) * 257),
        ("b.mha", lambda voxels: np.where(voxels > 0, voxels / 255, np.nan)),
        ("b.NRRD", lambda voxels: np.where(voxels > 0, voxels.astype(np.int16), -1000)),
    ],
)
def test_another_format_and_grey_scale_gives_the_same_answer(simulated_pair, name, convert):
    write_volume(Volume(convert(simulated_pair.moving.voxels), simulated_pair.moving.voxel_to_world), name)
    assert main([*PAIR, "-o", "a.tfm"]) == main(["register", "fixed.nrrd", name, "-o", "b.tfm"]) == 0
    assert simulated_pair.error_mm(read_transform("b.tfm")) == pytest.approx(
        simulated_pair.error_mm(read_transform("a.tfm")), abs=0.1
    )


def test_a_chosen_frame_and_a_given_spacing(simulated_pair, capsys):
    fixed, moving = simulated_pair.fixed, simulated_pair.moving
    save(philips_cartesian(np.stack([moving.voxels, fixed.voxels]), fixed.spacing), "beat.dcm")
    write_nrrd(Path("bare.nrrd"), moving.voxels)
    command = ["register", "beat.dcm", "bare.nrrd", "-o", "a.tfm"]
    assert main([*command, "--fixed-frame", "1"]) == 2
    assert "--spacing" in capsys.readouterr().err
    assert main([*command, "--fixed-frame", "1.0", "--moving-spacing", "x".join(map(str, moving.spacing))]) == 0
    as_read = read_volume("beat.dcm", frame=1), read_volume("bare.nrrd", moving.spacing)
    voxel_to_voxel = np.linalg.inv(as_read[0].voxel_to_world) @ read_transform("a.tfm") @ as_read[1].voxel_to_world
    assert simulated_pair.error_mm(fixed.voxel_to_world @ voxel_to_voxel @ np.linalg.inv(moving.voxel_to_world)) < 1


def test_an_untrusted_result_writes_only_the_picture_unless_forced(capsys):
    Path("a.tfm").write_text("earlier")
    outputs = ["-o", "a.tfm", "--resampled", "a.nrrd", "--picture", "a.png"]
    assert main([*NO_MATCH, *outputs]) == 3
    printed = capsys.readouterr()
    assert printed.out.startswith("NOT TRUSTED")
    assert "from an earlier run" in printed.err
    assert (Path("a.tfm").read_text(), Path("a.nrrd").exists(), Path("a.png").exists()) == ("earlier", False, True)
    assert main([*NO_MATCH, *outputs, "--force"]) == 3
    assert read_transform("a.tfm").shape == (4, 4)
    assert Path("a.nrrd").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--resampled", "moving.nrrd"], "moving.nrrd: it is an input"),
        (["-o", "fixed.nrrd"], "fixed.nrrd: it is an input"),
        (["-o", "a.tfm", "--picture", "a.doc"], "a.doc: the name must end in .png"),
        (["-o", "fixed.nrrd/a.tfm"], "cannot be written"),
        (["--initial", "absent.tfm"], "absent.tfm: cannot be read"),
        (["--fixed-mask", "absent.nrrd"], "absent.nrrd: cannot be read"),
        (["--weights", "noise.nrrd"], "noise.nrrd: not a usreg weights file"),
        (["--spacing", "0.7x0.7"], "one or three positive numbers"),
        (["--spacing", "fine"], "the spacing must be like"),
        (["--moving-frame", "last"], "whole number"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(volumes, options, message, capfd):
    before = {path: path.read_bytes() for path in volumes.iterdir()}
    assert main([*PAIR, *options]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in volumes.iterdir()} == before


def test_the_simulated_ct_is_not_taken_for_ultrasound(simulated_pair, capsys):
    write_volume(simulated_pair.ct(), "ct.nrrd")
    assert main(["register", "fixed.nrrd", "ct.nrrd"]) == 2
    assert "ct.nrrd: it looks like a CT" in capsys.readouterr().err


@pytest.mark.parametrize(
    "exhaust",
    [lambda: np.empty(2**60, "u1"), lambda: torch.empty(2**58), lambda: sitk.Image([2**19] * 3, sitk.sitkUInt8)],
    ids=["numpy", "torch", "ITK"],
)
def test_running_out_of_memory_is_one_line_and_keeps_the_transform(exhaust, simulated_pair, monkeypatch, capsys):
    monkeypatch.setattr("usreg.scan.resample.resample", lambda *_: exhaust())
    assert main([*PAIR, "-o", "t.tfm", "--resampled", "r.nrrd"]) == 2
    assert simulated_pair.error_mm(read_transform("t.tfm")) < 1
    monkeypatch.setattr("usreg.recordings.register", lambda *_, **__: exhaust())
    assert main(PAIR) == 2
    assert ["not enough memory" in line for line in capsys.readouterr().err.splitlines()] == [True, True]
