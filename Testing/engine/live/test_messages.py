import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from Testing.engine.live.peers import HEADER, SCALARS, image_body, message
from usreg import InputError, Volume
from usreg.live.address import Address
from usreg.live.messages import pack_volume, unpack_volume
from usreg.live.wire import Header, Message

SHAPES = st.tuples(*[st.integers(1, 6)] * 3)


def unpacked(data):
    return unpack_volume(Message(Header.unpack(data), memoryview(data)[HEADER.size :]))


def oblique(shape, seed, dtype="u1"):
    rng = np.random.default_rng(seed)
    matrix = np.eye(4)
    matrix[:3] = np.c_[np.linalg.qr(rng.normal(size=(3, 3)))[0] * rng.uniform(0.3, 2, 3), rng.uniform(-99, 99, 3)]
    return Volume(rng.integers(0, 100, shape).astype(dtype), matrix)


@given(SHAPES, st.integers(0, 999), st.sampled_from(list(SCALARS)), st.sampled_from("<>"), st.booleans())
def test_an_image_lies_where_the_specification_puts_it(shape, seed, scalar, order, lps):
    sent = oblique(shape, seed, order + scalar)
    found = unpacked(message(b"IMAGE", image_body(sent.voxels, sent.voxel_to_world, lps)))
    np.testing.assert_array_equal(found.voxels, sent.voxels)
    np.testing.assert_allclose(found.voxel_to_world, sent.voxel_to_world, atol=1e-4)
    assert found.voxels.dtype.isnative


@given(SHAPES, st.integers(0, 999), st.sampled_from(["u1", "i2", "f4", "i8", "f2", "?"]))
def test_a_volume_is_sent_as_the_specification_says(shape, seed, dtype):
    volume = oblique(shape, seed, dtype)
    expected = image_body(volume.voxels.astype(dtype if dtype in SCALARS else "f4"), volume.voxel_to_world)
    found = pack_volume("Image", volume)[HEADER.size :]
    assert (found[:12], found[60:]) == (expected[:12], expected[60:])
    np.testing.assert_allclose(np.frombuffer(found[12:60], ">f4"), np.frombuffer(expected[12:60], ">f4"), atol=1e-4)


def test_metadata_is_passed_over_whatever_its_encoding():
    sent = oblique((2, 3, 4), 0, "f8")
    key, value, latin_1 = b"PatientName", "Bjørn".encode("latin-1"), 4
    index = struct.pack(">HHHI", 1, len(key), latin_1, len(value))
    sizes = struct.pack(">HHII", 12, len(index), len(key + value), 0)
    body = sizes + image_body(sent.voxels, sent.voxel_to_world) + index + key + value
    np.testing.assert_array_equal(unpacked(message(b"IMAGE", body, version=2)).voxels, sent.voxels)


def test_grey_sent_as_colour_is_grey():
    sent = oblique((2, 3, 4), 0)
    body = image_body(np.stack([sent.voxels] * 3, -1), sent.voxel_to_world)
    np.testing.assert_array_equal(unpacked(message(b"IMAGE", body)).voxels, sent.voxels)


@given(st.lists(st.tuples(st.integers(0, 71), st.integers(0, 255)), max_size=6), st.integers(0, 120), st.integers(1, 2))
def test_a_damaged_image_is_a_volume_or_an_input_error(changes, length, version):
    sent = oblique((2, 3, 4), 0)
    body = bytearray(image_body(sent.voxels, sent.voxel_to_world))
    for place, value in changes:
        body[place] = value
    for data in (body, body[:length]):
        try:
            found = unpacked(message(b"IMAGE", bytes(data), version=version))
        except InputError as error:
            assert str(error).startswith("live image: ")
        else:
            assert found.voxels.nbytes == len(data) - 72


@pytest.mark.parametrize(
    ("text", "expected"),
    [("80", ("127.0.0.1", 80)), ("echo-1.lab:18944", ("echo-1.lab", 18944)), ("[::1]:5", ("::1", 5))],
)
def test_an_address_is_read_and_written(text, expected):
    assert Address.parse(text) == Address.parse(str(Address(*expected))) == expected


@pytest.mark.parametrize("text", ["", "scanner", ":18944", "a:65536", "a:-1", "a..b:1", "::1:5", "a b:1", "a:1\n"])
def test_a_bad_address_is_named(text):
    with pytest.raises(InputError, match="expected an address"):
        Address.parse(text)
