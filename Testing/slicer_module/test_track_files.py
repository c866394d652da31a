"""What `usreg track` writes, opened by the logic behind Slicer's Add Data."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

from Testing.engine.loops import heartbeat, live, write_loop
from Testing.engine.samples import speckle, write_nrrd
from usreg import Volume, read_sequence
from usreg.cli import main
from usreg.files.write_sequences import write_transform_sequence
from usreg.simulation import mean_error_mm


def load(path):
    return slicer.modules.sequences.logic().AddSequence(str(path))


def test_the_transforms_play_with_the_volumes_and_keep_them_aligned(tmp_path):
    frames = [live()[n] for n in (3, 4, 9)]
    write_loop(tmp_path / "beat.seq.nrrd", heartbeat())
    write_loop(tmp_path / "live.seq.nrrd", [frame.volume for frame in frames])
    inputs = [str(tmp_path / name) for name in ("beat.seq.nrrd", "live.seq.nrrd")]
    assert main(["track", *inputs, "-o", str(tmp_path), "--stabilised"]) == 3

    volumes, transforms, steady = (
        load(tmp_path / name) for name in ("live.seq.nrrd", "transforms.seq.mrb", "stabilised.seq.nrrd")
    )
    assert ["LOST" in transforms.GetNthDataNode(n).GetName() for n in range(3)] == [False, True, False]
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(volumes.GetID())
    for sequence in (transforms, steady):
        browser.AddSynchronizedSequenceNode(sequence)
    for n in (2, 0):
        browser.SetSelectedItemNumber(n)
        to_parent = slicer.util.arrayFromTransformMatrix(browser.GetProxyNode(transforms))
        assert mean_error_mm(heartbeat()[0], to_parent, frames[n].moving_to_fixed) < 2
        ours, shown = read_sequence(tmp_path / "stabilised.seq.nrrd").frames[n], browser.GetProxyNode(steady)
        shown.GetIJKToRASMatrix(ijk_to_ras := vtk.vtkMatrix4x4())
        np.testing.assert_allclose(slicer.util.arrayFromVTKMatrix(ijk_to_ras), ours.voxel_to_world, atol=1e-6)
        np.testing.assert_array_equal(slicer.util.arrayFromVolume(shown), ours.voxels)


def described(sequence):
    values = [sequence.GetNthIndexValue(n) for n in range(sequence.GetNumberOfDataNodes())]
    if sequence.GetIndexTypeAsString() == "numeric":
        values = [round(float(value), 5) for value in values]
    return sequence.GetIndexName(), sequence.GetIndexUnit(), sequence.GetIndexTypeAsString(), values


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("a.nii.gz", 0.04),
        ("a.nii", 1.0),
        ("a.nrrd", 0.04),
        ("a.seq.nrrd", ()),
        ("a.seq.nrrd", ('labels: "" "" "" "time"', 'units: "" "" "" "ms"', "axis 3 index values:=0 40 90")),
        ("a.seq.nrrd", ('labels: "" "" "" "phase"', "axis 3 index type:=text", "axis 3 index values:=ED mid ES")),
    ],
)
def test_the_transforms_are_numbered_as_slicer_numbers_the_volumes(tmp_path, name, layout):
    frames, path = np.stack([speckle(seed=seed) for seed in range(3)]), tmp_path / name
    if isinstance(layout, float):
        sitk.WriteImage(sitk.JoinSeries([Volume(frame, np.eye(4)).to_sitk() for frame in frames], 0, layout), path)
    else:
        axes = ("kinds: domain domain domain list", "space directions: (1,0,0) (0,1,0) (0,0,1) none")
        write_nrrd(path, frames, "space: left-posterior-superior", *axes, *layout)
    write_transform_sequence([np.eye(4)] * 3, "abc", read_sequence(path).index, tmp_path / "a.seq.mrb")
    assert described(load(tmp_path / "a.seq.mrb")) == described(load(path))
