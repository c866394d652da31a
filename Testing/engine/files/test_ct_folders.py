import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from Testing.engine.samples import dicom, item, save, speckle
from usreg import InputError, Volume, read_sequence, read_volume
from usreg.ct.inputs import as_ct, as_ct_frames

PHASES = np.stack([speckle(seed=seed)[12:] for seed in range(3)]).astype(np.uint16)
HOUNSFIELD = PHASES.astype(int) * 5 - 1024
CORONAL = {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1], "PixelSpacing": [0.6, 0.5]}


def ct_slice(k, phase=0, tilt=0.0, **tags):
    """Coronal slices are 2 mm apart, and numbered against their order."""
    usual = CORONAL | {
        "ImagePositionPatient": [10.0, 20.0 + 2 * k, 30.0 + tilt * k],
        "SeriesInstanceUID": "1.2.3",
        "InstanceNumber": 20 * phase + 10 - k,
        "Modality": "CT",
        "SliceThickness": 5,
        "RescaleIntercept": -1024,
        "RescaleSlope": 5,
    }
    tags = {key: value for key, value in (usual | tags).items() if value is not None}
    return dicom(PHASES[phase, k : k + 1], tags.pop("SOPClassUID", uid.CTImageStorage), **tags)


def series(phase=0, **tags):
    return [ct_slice(k, phase, **tags) for k in range(8)]


def written(folder, images):
    folder.mkdir(exist_ok=True)
    for image, n in zip(images, np.random.default_rng(0).permutation(len(images)), strict=True):
        save(image, folder / f"IM{n}")
    return folder


def assert_ct(sequence, phases=1, tilt=0.0):
    np.testing.assert_array_equal([frame.voxels for frame in sequence.frames], HOUNSFIELD[:phases])
    expected = [[-0.5, 0, 0, -10], [0, 0, -2, -20], [0, -0.6, tilt, 30]]
    np.testing.assert_allclose(sequence.frames[0].voxel_to_world[:3], expected)


def report():
    dataset = ct_slice(0, SOPClassUID=uid.XRayRadiationDoseSRStorage, SeriesInstanceUID="1.2.9")
    del dataset.Rows, dataset.Columns, dataset.PixelData
    return dataset


STRAYS = {
    "screen capture": lambda: ct_slice(3, 1, ImagePositionPatient=None, ImageType=["DERIVED", "SCREEN SAVE"]),
    "picture that does not say so": lambda: ct_slice(3, 2, ImagePositionPatient=None),
    "secondary capture": lambda: dicom(np.zeros((1, 9, 9, 3), np.uint8), uid.SecondaryCaptureImageStorage),
    "parallel localizer": lambda: ct_slice(
        0, 1, ImagePositionPatient=[10, 18, 30], ImageType=["ORIGINAL", "LOCALIZER"]
    ),
    "slice across the others": lambda: ct_slice(2, 1, ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
    "slice saved twice": lambda: ct_slice(7),
    "bolus tracking": lambda: ct_slice(4, 1, SeriesInstanceUID="1.2.8", InstanceNumber=1),
    "dose report": report,
}


@pytest.mark.parametrize("tilt", [0.0, 0.5])
def test_a_series(tmp_path, tilt):
    (tmp_path / "README.txt").write_text("exported by a viewer")
    assert_ct(read_sequence(written(tmp_path, series(tilt=tilt))), tilt=tilt)


@given(st.sets(st.sampled_from(sorted(STRAYS)), min_size=1))
def test_strays_are_left_out(tmp_path_factory, strays):
    images = [*series(), *(STRAYS[stray]() for stray in sorted(strays))]
    assert_ct(read_sequence(written(tmp_path_factory.mktemp("ct"), images)))


def test_a_series_that_is_there_twice(tmp_path):
    assert_ct(read_sequence(written(tmp_path, series() + series())))


@pytest.mark.parametrize("with_meta", [True, False])
def test_files_with_no_preamble(tmp_path, with_meta):
    images = series()
    for image in images:
        image.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    for path in written(tmp_path, images).iterdir():
        data = path.read_bytes()[132:]
        path.write_bytes(data if with_meta else data[12 + int.from_bytes(data[8:12], "little") :])
    assert_ct(read_sequence(tmp_path))


GATINGS = {
    "percent": lambda n: {"NominalPercentageOfCardiacPhase": 30 + 20 * n, "InstanceNumber": 1},
    "trigger time": lambda n: {"TriggerTime": 100 * n, "InstanceNumber": 9 - n},
    "scan options": lambda n: {"ScanOptions": [f"TP{30 + 20 * n}PC0300", "RSER000001"], "InstanceNumber": 9 - n},
    "a series for each": lambda n: {"SeriesDescription": f"Cor 0.75 {5 + 45 * n} %", "SeriesInstanceUID": f"1.{9 - n}"},
    "numbers alone": lambda n: {},
}


@pytest.mark.parametrize("gating", GATINGS)
def test_the_phases_of_a_gated_ct(tmp_path, gating):
    images = [image for n in range(3) for image in series(n, **GATINGS[gating](n))]
    assert_ct(read_sequence(written(tmp_path, [*images, images[3], STRAYS["screen capture"]()])), phases=3)


def test_a_phase_is_chosen_by_its_stated_percentage_from_subfolders(tmp_path):
    for n in range(3):
        written(tmp_path / f"phase {9 - n}", series(n, **GATINGS["percent"](n)))
    for phase, n in ((0.3, 0), (0.45, 1), (0.7, 2), (0.1, 0)):
        np.testing.assert_array_equal(as_ct_frames(tmp_path, phase)[0].voxels, HOUNSFIELD[n])


def test_the_phases_of_an_enhanced_ct(tmp_path):
    t, k = np.unravel_index(np.random.default_rng(0).permutation(24), (3, 8))
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[10.0, 20.0 + 2 * slice_, 30.0])],
            CardiacSynchronizationSequence=[item(NominalPercentageOfCardiacPhase=10.0 * phase)],
        )
        for phase, slice_ in zip(t, k, strict=True)
    ]
    pixels = HOUNSFIELD[t, k].astype(np.int16)
    image = dicom(pixels, uid.EnhancedCTImageStorage, Modality="CT", PerFrameFunctionalGroupsSequence=groups, **CORONAL)
    assert_ct(read_sequence(written(tmp_path, [image, STRAYS["secondary capture"]()])), phases=3)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (lambda: series()[:3] + series()[4:], "some may be missing"),
        (lambda: series() + series(1)[1:], "some may be missing"),
        (lambda: series() + series(1, SeriesInstanceUID="1.2.4"), "more than one series"),
        (lambda: series()[:4] + series(SeriesInstanceUID="1.2.4")[4:], "more than one series"),
        (lambda: series() + series(1, PixelSpacing=[1, 1]), "more than one series"),
        (lambda: series(ImagePositionPatient=None), "head and feet"),
    ],
)
def test_what_is_not_one_whole_scan_is_refused(tmp_path, images, cause):
    with pytest.raises(InputError, match=cause):
        read_volume(written(tmp_path, images()))


@pytest.mark.parametrize("padding", [0, -1024, -2000])
def test_a_ct_with_its_stored_offset_is_named(simulated_pair, padding):
    ct = simulated_pair.ct(size=32, spacing_mm=4)
    stored = np.pad(ct.voxels + 1024, 4, constant_values=padding)
    with pytest.raises(InputError, match="1024 above Hounsfield"):
        as_ct(Volume(stored, ct.voxel_to_world))
    assert as_ct(Volume(stored - 1024, ct.voxel_to_world)).voxels.min() < 0
