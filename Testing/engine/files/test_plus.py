import numpy as np
import pytest

import usreg
from Testing.engine.samples import rigid, speckle, write_nrrd
from usreg import InputError, read_sequence

VOLUMES = np.stack([speckle(seed=seed) for seed in range(3)])


def recorded(path, frames, calibrated=True, kinds=True):
    """A file of 2D or 3D frames, as PLUS writes it."""
    keys = {f"Seq_Frame{n:04}_Timestamp": 300 + n / 8 for n in range(len(frames))}
    for n in range(len(frames)) if calibrated else ():
        pose = rigid(shift=(n, 0, 0)) @ np.diag([0.5, 0.6, 0.7, 1]) if n else np.eye(4)
        keys[f"Seq_Frame{n:04}_ImageToReferenceTransform"] = " ".join(map(str, pose.ravel()))
        keys[f"Seq_Frame{n:04}_ImageToReferenceTransformStatus"] = "OK" if n else "INVALID"
    axes = "domain " * (frames.ndim - 1) + "list"
    if path.suffix == ".nrrd":
        return write_nrrd(
            path, frames, *[f"kinds: {axes}"] * kinds, *(f"{key}:={value}" for key, value in keys.items())
        )
    header = {"ObjectType": "Image", "NDims": frames.ndim, "DimSize": " ".join(map(str, frames.shape[::-1]))}
    header |= {"ElementType": "MET_UCHAR", **({"Kinds": axes} if kinds else {}), **keys, "ElementDataFile": "LOCAL"}
    path.write_bytes("".join(f"{key} = {value}\n" for key, value in header.items()).encode() + frames.tobytes())
    return path


@pytest.mark.parametrize("kinds", [True, False])
@pytest.mark.parametrize("name", ["a.igs.mha", "a.igs.nrrd"])
@pytest.mark.parametrize("frames", [VOLUMES[0], VOLUMES[:, 15], VOLUMES], ids=["2D", "three 2D", "3D"])
def test_frames_times_and_spacing(tmp_path, name, frames, kinds):
    sequence = read_sequence(recorded(tmp_path / name, frames, kinds=kinds))
    np.testing.assert_array_equal([frame.voxels.squeeze() for frame in sequence.frames], frames)
    assert sequence.times == pytest.approx(300 + np.arange(len(frames)) / 8)
    assert sequence.frames[1].spacing == pytest.approx([0.5, 0.6, 0.7 if frames.ndim == 4 else 1])


def test_a_placeholder_spacing_is_never_registered(tmp_path):
    path = recorded(tmp_path / "a.igs.mha", VOLUMES, calibrated=False)
    for source in (path, read_sequence(path)):
        with pytest.raises(InputError, match=r"a\.igs\.mha: .*placeholder.*--spacing"):
            usreg.register(source, source)
    assert read_sequence(path, 0.7).calibrated().frames[0].spacing == pytest.approx([0.7] * 3)


def test_a_real_sweep(real_data):
    sequence = read_sequence(real_data / "plus/NwirePhantomFreehand.igs.mha")
    assert [frame.voxels.shape for frame in sequence.frames] == [(1, 616, 820)] * 97
    assert sequence.times[:2] == pytest.approx([345.627957, 345.7061])
