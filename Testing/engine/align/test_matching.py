"""`match` and its shortcuts, held to the plain formulas."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from usreg.align import matching
from usreg.align.matching import CELL, TEMPERATURE, Features, match

SHAPE = (4, 5, 6)


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(matching, "fast_dtype", lambda _: torch.float32)


def random_features(seed, share_inside):
    generator = torch.Generator().manual_seed(seed)
    inside = torch.rand(2, *SHAPE, generator=generator) < share_inside
    descriptors = normalize(torch.randn(2, np.prod(SHAPE), 32, generator=generator), dim=-1)
    salience = torch.randn(2, *SHAPE, generator=generator) * 5
    return Features(descriptors * inside.flatten(1)[..., None], salience.where(inside, -100.0))


def plain_matches(features, queries):
    """Rows of the fixed and the moving point, the likest first, for the queries that lie inside the sector."""
    descriptors, salience = np.array(features.descriptors.tolist()), np.array(features.salience.flatten(1).tolist())
    indices = np.indices(SHAPE).reshape(3, -1).T
    points = ((indices - (np.array(SHAPE) - 1) / 2) * CELL)[:, ::-1]
    found = []
    for side in (0, 1):
        for cell in (cell for cell in np.argsort(-salience[side])[:queries] if descriptors[side, cell].any()):
            likeness = descriptors[1 - side] @ descriptors[side, cell]
            around = indices[likeness.argmax()] + list(product((-1, 0, 1), repeat=3))
            around = np.ravel_multi_index(around.T, SHAPE, mode="clip")
            there = np.average(points[around], axis=0, weights=np.exp(likeness[around] / TEMPERATURE))
            found.append((-likeness.max(), *((*points[cell], *there) if side == 0 else (*there, *points[cell]))))
    return np.array(sorted(found))[:, 1:]


def as_rows(matches):
    return np.array(torch.cat(matches, 1).tolist())


def assert_same_rows(found, expected):
    """In any order, since two cells that find each other are equally alike."""
    distances = abs(found[:, None] - expected).max(-1)
    assert found.shape == expected.shape
    assert max(distances.min(0).max(), distances.min(1).max()) < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_matches_equal_those_of_a_plain_search(seed):
    features = random_features(seed, 0.8)
    assert_same_rows(as_rows(match(features, 20, 40)), plain_matches(features, 20))


def test_the_likest_matches_are_kept():
    features = random_features(3, 0.8)
    assert_same_rows(as_rows(match(features, 20, 12)), plain_matches(features, 20)[:12])


def test_cells_outside_the_sector_come_after_even_the_worst_match_inside():
    features = random_features(4, 0.2)
    inside = features.descriptors.any(-1).sum().item()
    features.descriptors[0].abs_()
    features.descriptors[1].abs_().neg_()  # no match is better than the 0 that a cell outside scores
    matches = match(features, 1000, inside)
    points = matching.lattice(SHAPE, CELL, torch.device("cpu")).view(-1, 3)
    for side, ends in enumerate(matches):
        asked = points[features.descriptors[side].any(-1)]
        assert (asked[:, None] == ends).all(-1).any(1).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@given(st.floats(0, 1, width=32), st.floats(-1, 1, width=32))
def test_a_positive_float_and_any_other_compare_as_their_integers_do(dtype, positive, other):
    floats = torch.tensor([positive + 1e-6, other]).to(dtype)
    integers = matching._as_ordered_integers(floats)
    assert (integers[0] > integers[1], integers[0] < integers[1]) == (floats[0] > floats[1], floats[0] < floats[1])


@given(st.integers(1, 6), st.integers(1, 9), st.integers(0, 999))
def test_an_argmax_by_slices_equals_argmax_even_among_ties(slices, length, seed):
    values = torch.randint(-9, 9, (2, 7, slices * length), generator=torch.Generator().manual_seed(seed))
    assert torch.equal(matching._argmax_by_slices(values, slices), values.argmax(-1))
