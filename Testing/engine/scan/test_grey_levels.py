import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from Testing.engine.samples import sector, speckle
from usreg import InputError, read_sequence, read_volume
from usreg.scan.grey_levels import clean_ultrasound

SHAPE = (48, 50, 52)
ECHO, INSIDE = speckle(SHAPE), sector(SHAPE)
ECHO[30:36, 22:28, 22:28] = 0  # black blood
RADIUS = np.linalg.norm(np.indices(SHAPE).T - 25, axis=-1).T

SAME_ECHO = {
    "uint16": ECHO.astype(np.uint16) * 257,
    "int16": ECHO.astype(np.int16),
    "big-endian": ECHO.astype(">i2") * 4,
    "float 0..1": ECHO / 255,
    "float 0..255": ECHO.astype(np.float32),
    "half": ECHO.astype(np.float16),
    "Fortran order": np.asfortranarray(ECHO),
    "NaN outside": np.where(INSIDE, ECHO, np.nan),
    "infinity outside": np.where(INSIDE, ECHO, np.inf),
    "-1 outside": np.where(INSIDE, ECHO.astype(np.int16), -1),
    "-1024 outside": np.where(INSIDE, ECHO.astype(np.int16), -1024),
    "1000 outside": np.where(INSIDE, ECHO.astype(np.int16), 1000),
    "raised black": ECHO.astype(np.uint16) + 16,
    "signed bytes": (ECHO.astype(np.int16) - 128).astype(np.int8),
    "decibels": ECHO / 255 * 60 - 60,
    "z-scores inside": np.where(INSIDE, (ECHO - 127.5) / 70, 0),
}


@pytest.mark.parametrize("form", SAME_ECHO)
def test_any_grey_scale_and_background_gives_the_same_echo(form):
    before = SAME_ECHO[form].copy()
    cleaned = clean_ultrasound(SAME_ECHO[form], "a")
    assert cleaned.dtype in (np.uint8, np.float32)
    assert cleaned.flags.c_contiguous
    assert not cleaned[~INSIDE].any()
    np.testing.assert_allclose(cleaned / cleaned.max() * 255, ECHO, atol=0.01)
    np.testing.assert_array_equal(SAME_ECHO[form], before)


@given(st.integers(1, 255), st.permutations(range(3)))
def test_tissue_as_grey_as_the_background_is_kept(background, axes):
    voxels = np.where(INSIDE, ECHO, np.uint8(background)).transpose(axes)
    cleaned = clean_ultrasound(voxels, "a").transpose(np.argsort(axes))
    core = ndimage.binary_erosion(INSIDE, iterations=3)
    assert not cleaned[~INSIDE].any()
    np.testing.assert_array_equal(cleaned[core], ECHO[core])


def test_an_interpolator_s_undershoot_is_cut_off():
    rung = np.where(INSIDE, ECHO - 9.0, 0)
    np.testing.assert_array_equal(clean_ultrasound(rung, "a"), rung.clip(0))


CLEAN = {
    "echo": ECHO,
    "float echo": ECHO.astype(np.float32),
    "thresholded": ECHO * (ECHO > 245),
    "no background": ECHO[38:, 15:35, 15:35].copy(),
    "enlarged voxels": speckle((12, 12, 12)).repeat(4, 0).repeat(4, 1).repeat(4, 2),
    "smooth phantom": (40 + 160 / (1 + np.exp(2 * (RADIUS - 10)))).astype(np.uint8) * INSIDE,
    "faint smooth phantom": (20 * np.exp(-((RADIUS / 18) ** 2))).astype(np.uint8) * INSIDE,
}


@pytest.mark.parametrize("form", CLEAN)
def test_clean_ultrasound_passes_with_no_copy(form):
    assert clean_ultrasound(CLEAN[form], "a") is CLEAN[form]


def _ct(padding):
    body = np.select([RADIUS < 8, RADIUS < 18], [350, 40], -850) + np.random.default_rng(0).normal(0, 20, SHAPE)
    return (body if padding is None else np.where(RADIUS < 24, body, padding)).astype(np.int16)


def _many_labels():
    seeds = np.random.default_rng(0).random((96, 96, 96)) < 6e-5
    nearest = ndimage.distance_transform_edt(~seeds, return_distances=False, return_indices=True)
    return ndimage.label(seeds)[0][tuple(nearest)]


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.zeros(SHAPE, np.uint8), "empty"),
        (np.full(SHAPE, np.nan), "empty"),
        ((RADIUS < 1.5) * ECHO, "empty"),
        (np.full(SHAPE, 7, np.uint8), "constant"),
        (np.full(SHAPE, -2.5), "constant"),
        (INSIDE, "label map"),
        (np.select([RADIUS < 8, RADIUS < 12, RADIUS < 20], [1.0, 2.0, 3.0]), "label map"),
        (_many_labels(), "label map"),
        (_ct(None), "CT"),
        (_ct(-3024), "CT"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_ultrasound_is_named(voxels, cause):
    with pytest.raises(InputError, match=f"^scan: .*{cause}"):
        clean_ultrasound(voxels, "scan")


def test_real_ultrasound_passes_and_real_ct_does_not(real_data):
    recordings = [*real_data.glob("echo/*.nii.gz"), *real_data.glob("brain-us/*.nii.gz")]
    cts = list(real_data.glob("ct/*.nii.gz"))
    assert recordings
    assert cts
    for path in recordings:
        voxels = read_sequence(path).frames[0].voxels
        for form in (voxels, voxels * (voxels > np.quantile(voxels[voxels > 0], 0.9))):
            np.testing.assert_array_equal(clean_ultrasound(form, path.name), form)
    for path in cts:
        with pytest.raises(InputError, match="looks like a CT"):
            clean_ultrasound(read_volume(path).voxels, path.name)
