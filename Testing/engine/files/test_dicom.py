import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from Testing.engine.samples import LPS_IDENTITY, PATIENT, dicom, item, philips_cartesian, region, save, speckle
from usreg import InputError, read_sequence, read_volume

ECHO = speckle()
FRAMES = np.stack([speckle(seed=seed) for seed in range(3)])
SCALES = np.diag([0.5, 0.6, 0.7, 1])
IN_REGIONS = {"SequenceOfUltrasoundRegions": [region(0.01, 0.5, y_units=7), region(0.05, 0.06)]}


def affiniti():
    dataset = dicom(ECHO)
    dataset.private_block(0x200D, "Philips US Imaging DD 033", create=True)
    dataset.private_block(0x200D, "Philips US Imaging DD 036", create=True).add_new(0x03, "DS", [0.5, 0.6, 0.7])
    return dataset


def compressed():
    dataset = dicom(ECHO, **IN_REGIONS, SpacingBetweenSlices=0.7)
    dataset.compress(uid.RLELossless)
    return dataset


VOLUMES = {
    "regions in cm": lambda: dicom(ECHO, **IN_REGIONS, SpacingBetweenSlices=0.7),
    "pixel spacing": lambda: dicom(ECHO, PixelSpacing=[0.6, 0.5], SliceThickness=0.7),
    "private tags": affiniti,
    "grey as RGB": lambda: dicom(np.stack([ECHO] * 3, -1), **IN_REGIONS, SpacingBetweenSlices=0.7),
    "compressed": compressed,
}


@pytest.mark.parametrize("form", VOLUMES)
def test_ultrasound_has_its_true_spacing(tmp_path, form):
    volume = read_volume(save(VOLUMES[form](), tmp_path / "IM 0001"))
    np.testing.assert_array_equal(volume.voxels, ECHO)
    np.testing.assert_allclose(volume.voxel_to_world, LPS_IDENTITY @ SCALES)


@pytest.mark.parametrize(("tags", "cause"), [({}, "no voxel spacing"), (IN_REGIONS, "may be a 2D clip")])
def test_a_missing_spacing_is_asked_for(tmp_path, tags, cause):
    path = save(dicom(ECHO, **tags), tmp_path / "a.DCM")
    with pytest.raises(InputError, match=f"{cause}.*--spacing"):
        read_volume(path)
    np.testing.assert_allclose(read_volume(path, (0.5, 0.6, 0.7)).voxel_to_world, LPS_IDENTITY @ SCALES)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_philips_cartesian_export(tmp_path, syntax):
    dataset = philips_cartesian(FRAMES, (0.5, 0.6, 0.7))
    dataset.file_meta.TransferSyntaxUID = syntax
    sequence = read_sequence(save(dataset, tmp_path / "a.dcm"))
    np.testing.assert_array_equal([frame.voxels for frame in sequence.frames], FRAMES)
    np.testing.assert_allclose(sequence.frames[0].voxel_to_world, SCALES)
    np.testing.assert_allclose(sequence.times, [0, 0.04, 0.08])


@pytest.mark.parametrize("kinds", [["TISSUE_INTENSITY"], ["FLOW_VELOCITY", "TISSUE_INTENSITY"]])
def test_the_tissue_of_an_enhanced_ultrasound_volume_with_its_images_in_any_order(tmp_path, kinds):
    t, k, kind = np.unravel_index(np.random.default_rng(0).permutation(60 * len(kinds)), (3, 20, len(kinds)))
    pixels = np.where((kind == len(kinds) - 1)[:, None, None], FRAMES[t, k], np.uint8(128))
    groups = [
        item(
            PlanePositionVolumeSequence=[item(ImagePositionVolume=[0.0, 0.0, 0.7 * slice_])],
            TemporalPositionSequence=[item(TemporalPositionTimeOffset=0.04 * frame)],
            ImageDataTypeSequence=[item(DataType=kinds[n])],
        )
        for frame, slice_, n in zip(t, k, kind, strict=True)
    ]
    shared = [item(PixelMeasuresSequence=[item(PixelSpacing=[0.6, 0.5])])]
    tags = {"PerFrameFunctionalGroupsSequence": groups, "SharedFunctionalGroupsSequence": shared}
    sequence = read_sequence(save(dicom(pixels, uid.EnhancedUSVolumeStorage, **tags), tmp_path / "a.dcm"))
    np.testing.assert_array_equal([frame.voxels for frame in sequence.frames], FRAMES)
    np.testing.assert_allclose(sequence.frames[0].voxel_to_world, LPS_IDENTITY @ SCALES)
    np.testing.assert_allclose(sequence.times, [0, 0.04, 0.08])


@pytest.mark.parametrize(
    ("group", "creator", "way_in"),
    [
        (0x7FE1, "KRETZ_US", "GE.*compression off.*SlicerHeart"),
        (0x7FE1, "GEMS_Ultrasound_MovieGroup_001", "GE.*Image3dAPI.*SlicerHeart"),
        (0x200D, "Philips US Imaging DD 033", "Philips.*Cartesian DICOM.*Ultrasound Workspace"),
    ],
)
def test_proprietary_data_names_the_way_in(tmp_path, group, creator, way_in):
    dataset = dicom(ECHO, **IN_REGIONS)
    dataset.private_block(group, creator, create=True).add_new(0x01, "OB", bytes(5000))
    with pytest.raises(InputError, match=f"proprietary {way_in}"):
        read_volume(save(dataset, tmp_path / "a.dcm"), spacing=1)


@given(st.sampled_from([*VOLUMES.values(), lambda: philips_cartesian(FRAMES, (1, 1, 1))]), st.floats(0, 0.99))
def test_a_file_cut_anywhere_is_refused_without_naming_the_patient(make, share):
    with tempfile.TemporaryDirectory() as folder:
        path = save(make(), Path(folder, "a.dcm"))
        os.truncate(path, int(share**3 * path.stat().st_size))
        with pytest.raises(InputError, match=r"truncated|not in a known format") as caught:
            read_sequence(path)
    assert PATIENT not in str(caught.value)


def test_real_files(real_data):
    with pytest.raises(InputError, match=r"truncated.* 489,212 of 4,892,160 bytes"):
        read_sequence(real_data / "dicom/philips-cartesian-4d.dcm")
    with pytest.raises(InputError, match="screen capture"):
        read_volume(real_data / "dicom/tee-colour-frame.dcm")
