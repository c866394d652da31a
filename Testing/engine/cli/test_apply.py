import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import usreg
from Testing.engine.loops import write_loop
from Testing.engine.samples import rigid
from usreg.cli import main
from usreg.ct.points import read_labelled_points
from usreg.files import write_transform, write_volume
from usreg.files.segments import read_mask

POINT = np.array([14.0, 9, 11])
MOVED = (rigid() @ [*POINT, 1])[:3]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A ball at POINT, as label 7 inside label 2, and a grid around MOVED."""
    monkeypatch.chdir(tmp_path)
    write_transform(rigid(), "t.tfm")
    distance = np.linalg.norm(np.moveaxis(np.indices((24, 24, 24))[::-1], 0, -1) - POINT, axis=-1)
    write_volume(
        usreg.Volume(np.select([distance < 5, distance < 8], [7, 2]).astype(np.uint8), np.eye(4)), "labels.nrrd"
    )
    write_volume(usreg.Volume((1400 * np.exp(-(distance**2) / 30) - 1000).astype(np.int16), np.eye(4)), "ct.nrrd")
    around = np.eye(4)
    around[:3, 3] = MOVED - 20
    write_volume(usreg.Volume(np.zeros((40, 40, 40), np.uint8), around), "grid.nrrd")


def apply(words):
    return main(["apply", "t.tfm", *words.split()])


def centre(volume, inside):
    return (volume.voxel_to_world @ [*np.argwhere(inside).mean(0)[::-1], 1])[:3]


@pytest.mark.parametrize("onto", ["", "--onto grid.nrrd"])
def test_labels_are_carried_and_none_is_invented(onto):
    assert apply(f"labels.nrrd -o out.nii.gz {onto}") == 0
    out = usreg.read_volume("out.nii.gz")
    assert set(np.unique(out.voxels)) == {0, 2, 7}
    np.testing.assert_allclose(centre(out, out.voxels == 7), MOVED, atol=0.3)


def test_a_ct_goes_there_and_back_with_air_around_it():
    assert (
        apply("ct.nrrd -o there.nrrd --onto grid.nrrd")
        == apply("there.nrrd -o back.nrrd --onto ct.nrrd --inverse")
        == 0
    )
    ct, there, back = (usreg.read_volume(f"{name}.nrrd") for name in ("ct", "there", "back"))
    np.testing.assert_allclose(centre(there, there.voxels > 0), MOVED, atol=0.3)
    assert there.voxels[0, 0, 0] == -1024
    assert np.abs(back.voxels - ct.voxels).mean() < 8


def test_every_frame_of_a_sequence_is_carried():
    write_loop("loop.seq.nrrd", [usreg.read_volume("labels.nrrd")] * 3)
    assert apply("loop.seq.nrrd -o out.seq.nrrd") == 0
    *_, last = frames = usreg.read_sequence("out.seq.nrrd").frames
    assert len(frames) == 3
    np.testing.assert_allclose(centre(last, last.voxels == 7), MOVED, atol=0.01)


def test_a_segmentation_keeps_its_layers_and_names():
    labels = sitk.ReadImage("labels.nrrd")
    layers = sitk.Compose(labels > 0, labels == 7)
    for number, name in enumerate(("wall", "blood")):
        for field, value in {"ID": name, "Name": name, "Layer": number, "LabelValue": 1}.items():
            layers.SetMetaData(f"Segment{number}_{field}", str(value))
    sitk.WriteImage(layers, "in.seg.nrrd")
    assert apply("in.seg.nrrd -o out.seg.nrrd --onto grid.nrrd") == 0
    wall, blood = read_mask("out.seg.nrrd#wall"), read_mask("out.seg.nrrd#blood")
    assert wall.voxels.sum() > 3 * blood.voxels.sum()
    np.testing.assert_allclose(centre(blood, blood.voxels), MOVED, atol=0.3)


@pytest.mark.parametrize("name", ["out.mrk.json", "out.fcsv", "out.csv"])
def test_markups_go_there_and_back(name):
    points = [{"label": "LAA, ostium", "position": (POINT * (-1, -1, 1)).tolist()}]
    Path("in.mrk.json").write_text(json.dumps({"markups": [{"type": "Fiducial", "controlPoints": points}]}))
    assert apply(f"in.mrk.json -o {name}") == apply(f"{name} -o back.mrk.json --inverse") == 0
    np.testing.assert_allclose(read_labelled_points(Path(name))[0], [MOVED], atol=1e-6)
    np.testing.assert_allclose(read_labelled_points(Path("back.mrk.json"))[0], [POINT], atol=1e-6)
    assert read_labelled_points(Path("back.mrk.json"))[1] == ["LAA, ostium"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ct.nrrd -o ct.nrrd", "would be overwritten"),
        ("roi.mrk.json -o out.mrk.json", "more than its points"),
        ("roi.mrk.json -o out.mrk.json --onto grid.nrrd", "no grid"),
        ("roi.mrk.json -o out.nrrd", "must end in"),
        ("ct.nrrd -o out.nrrd --interpolation nearest", "needs --onto"),
    ],
)
def test_bad_input_returns_2(words, message, capsys):
    Path("roi.mrk.json").write_text(json.dumps({"markups": [{"type": "ROI", "controlPoints": []}]}))
    assert apply(words) == 2
    assert message in capsys.readouterr().err


def test_an_image_that_would_miss_the_grid_is_refused(capsys):
    write_transform(np.eye(4) + 600 * np.eye(4, k=3), "t.tfm")
    assert apply("ct.nrrd -o far.nrrd") == apply("far.nrrd -o back.nrrd --onto ct.nrrd --inverse") == 0
    assert apply("far.nrrd -o blank.nrrd --onto ct.nrrd") == 2
    assert "--inverse" in capsys.readouterr().err and not Path("blank.nrrd").exists()
