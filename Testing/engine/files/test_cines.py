import numpy as np
import pytest
from scipy import ndimage

from Testing.engine.samples import dicom, save, speckle
from Testing.engine.screens import LEFT, SEPIA, TOP, cine, on_screen, sector_of, tissue_region, with_new_noise
from usreg import InputError, Volume, read_sequence, read_volume
from usreg.ct.inputs import as_echo_frames
from usreg.scan.echoes import as_echo
from usreg.scan.probe import find_probe
from usreg.simulation import Heart, Scanner
from usreg.simulation.planes import scan_plane


@pytest.fixture(scope="module")
def frames():
    probe = np.eye(4)
    probe[2, 3] = -45
    return with_new_noise(scan_plane(Scanner(), Heart(3), probe, 240, seed=0).voxels[0], 6)


def assert_sector_alone(volumes, frames, error=1.0, background=0):
    """Nothing is left more than a JPEG block from the sector, and the sector has its own grey levels."""
    got = np.array([volume.voxels[0] for volume in volumes], dtype=float)
    truth = np.zeros_like(got)
    sector_of(truth, frames)[:] = frames
    outside = ndimage.distance_transform_edt(~ndimage.binary_fill_holes(truth[0] > 0))
    assert not got[:, outside > 8].any()
    assert got[:, outside > 2].max() < background + 30
    gain = np.median(got[truth > 50] / truth[truth > 50])
    assert 0.8 < gain < 1.05
    assert np.abs(got / gain - truth)[truth > 0].mean() < error


@pytest.mark.parametrize("count", [1, 6])
@pytest.mark.parametrize(("form", "error"), [("RGB", 0.2), ("grey", 0.2), ("YBR", 1), ("palette", 2), ("JPEG", 5)])
def test_a_screen_is_cut_to_its_sector(tmp_path, frames, form, error, count):
    sequence = read_sequence(save(cine(on_screen(frames[:count]), form), tmp_path / "a.dcm"))
    assert_sector_alone(sequence.frames, frames[:count], error)
    assert sequence.times == (pytest.approx(np.arange(count) * 0.04) if count > 1 else None)
    assert list(sequence.frames[0].spacing[:2]) == [0.5, 0.5]


@pytest.mark.parametrize("form", ["RGB", "JPEG"])
@pytest.mark.parametrize("look", [{"tint": SEPIA}, {"background": 24}, {"trace_row": TOP + 140}], ids=str)
def test_other_looks(tmp_path, frames, look, form):
    sequence = read_sequence(save(cine(on_screen(frames, **look), form), tmp_path / "a.dcm"))
    assert_sector_alone(
        sequence.frames, frames, error=7 if "trace_row" in look else 5, background=look.get("background", 0)
    )


@pytest.mark.parametrize("form", ["RGB", "JPEG"])
@pytest.mark.parametrize("beating", [slice(0), slice(60, 110)], ids=["frozen", "in part"])
def test_the_still_parts_of_a_loop_are_kept(tmp_path, frames, form, beating):
    loop = np.repeat(frames[:1], len(frames), axis=0)
    loop[:, beating] = frames[:, beating]
    assert_sector_alone(read_sequence(save(cine(on_screen(loop), form), tmp_path / "a.dcm")).frames, loop, error=5)


def test_a_name_across_the_sector_of_a_loop_is_painted_over(tmp_path, frames):
    pictures = on_screen(frames)
    name = pictures[0, TOP : TOP + 20, LEFT : LEFT + 45].min(axis=-1) > 100
    place = (slice(None), slice(TOP + 90, TOP + 110), slice(LEFT + 100, LEFT + 145))
    pictures[place][:, name] = 255
    got = np.array([frame.voxels[0] for frame in read_sequence(save(cine(pictures), tmp_path / "a.dcm")).frames])
    assert (got[place][:, name] == 255).mean() < 0.05


@pytest.mark.parametrize("tint", [(1, 1, 1), SEPIA])
def test_colour_inside_the_sector_is_doppler(tmp_path, frames, tint):
    pictures = on_screen(frames, tint)
    sector_of(pictures, frames)[4, 70:90, 110:130] = 220, 20, 10
    with pytest.raises(InputError, match="Doppler"):
        read_sequence(save(cine(pictures, "JPEG"), tmp_path / "a.dcm"))


def test_the_first_pane_of_a_biplane_view_is_read(tmp_path, frames):
    pictures = np.concatenate([on_screen(frames), on_screen(frames[:, :, ::-1])], axis=2)
    height, width = frames.shape[1:]
    panes = [tissue_region(0.5, (x, TOP, x + width - 1, TOP + height - 1)) for x in (LEFT, 3 * LEFT + width)]
    sequence = read_sequence(save(cine(pictures, SequenceOfUltrasoundRegions=panes), tmp_path / "a.dcm"))
    assert_sector_alone(sequence.frames, frames)


def test_a_region_that_does_not_fit_the_pixels_is_never_taken_at_its_word(tmp_path, frames):
    box = np.array([LEFT, TOP, LEFT + frames.shape[2], TOP + frames.shape[1]])
    halved = save(cine(on_screen(frames), box=(2 * box).tolist()), tmp_path / "a.dcm")
    assert list(read_sequence(halved).frames[0].spacing[:2]) == [1, 1]
    resized = save(cine(on_screen(frames), box=(box * 8 // 5).tolist()), tmp_path / "b.dcm")
    with pytest.raises(InputError, match=r"does not fit.*--spacing"):
        read_sequence(resized)
    assert list(read_sequence(resized, (0.8, 0.9)).frames[5].spacing[:2]) == [0.8, 0.9]


def test_a_cine_is_no_volume_whatever_else_its_header_holds(tmp_path, frames):
    dataset = cine(on_screen(frames), "grey", SliceThickness=1, FrameTimeVector=[0, 30, 30, 40, 40, 60])
    dataset.private_block(0x7FE1, "GEMS_Ultrasound_MovieGroup_001", create=True).add_new(0x01, "OB", bytes(50))
    sequence = read_sequence(save(dataset, tmp_path / "a.dcm"), spacing=(1, 1, 1))
    assert sequence.times == pytest.approx([0, 0.03, 0.06, 0.1, 0.14, 0.2])


def test_a_volume_with_a_frame_time_is_no_cine(tmp_path):
    volume = read_volume(save(dicom(speckle(), FrameTime=40), tmp_path / "a.dcm"), spacing=0.7)
    np.testing.assert_array_equal(volume.voxels, speckle())


def test_arrays_are_cut_too_and_a_clean_image_keeps_its_values(frames):
    screens = [Volume(picture[None, ..., 1], np.eye(4)) for picture in on_screen(frames)]
    assert_sector_alone(as_echo_frames(screens).values(), frames)
    np.testing.assert_array_equal(as_echo(Volume(frames[:1], np.eye(4))).voxels, frames[:1])


def test_a_real_cine(real_data):
    sequence = read_sequence(real_data / "dicom/echo-2d-cine.dcm")
    assert sequence.times == pytest.approx(np.arange(30) * 0.033333)
    rows, columns = np.nonzero(np.any([frame.voxels[0] for frame in sequence.frames], axis=0))
    assert np.abs(np.array([rows.min(), rows.max(), columns.min(), columns.max()]) - (19, 201, 41, 295)).max() < 8
    for echo in as_echo_frames(sequence).values():
        probe = find_probe(echo)
        assert probe.far_mm == pytest.approx(190, abs=12)  # the screen says 19 cm
        assert np.degrees(probe.half_width) == pytest.approx(43, abs=4)
