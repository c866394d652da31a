"""What crosses to the child and back."""

import os

import numpy as np

from usreg import Volume
from USVolumeRegistrationLib.process.messages import Codec, Streamed


def test_both_sides_ask_windows_to_delete_streamed_voxels_itself(tmp_path, monkeypatch):
    temporary, asked, real_open = 1 << 30, [], os.open

    def noting(path, flags, *rest):
        asked.append(bool(flags & temporary))
        return real_open(path, flags & ~temporary, *rest)

    sender, receiver = Codec(tmp_path), Codec(tmp_path)
    with monkeypatch.context() as windows:
        windows.setattr(os, "O_TEMPORARY", temporary, raising=False)
        windows.setattr(os, "open", noting)
        for seed in range(2):
            voxels = np.random.default_rng(seed).random((3, 4, 5), np.float32)
            message = receiver.decode(sender.encode({"volume": Streamed(Volume(voxels, np.eye(4)))}))
            np.testing.assert_array_equal(message["volume"].voxels, voxels)
    assert asked == [True, True]
