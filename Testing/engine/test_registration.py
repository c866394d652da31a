from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

import usreg
from benchmarks.pairs import TIERS, limit_mm, make_pair
from Testing.engine.samples import rigid, rigid_motions
from usreg.options import METHODS
from usreg.papers.thesis import weights as thesis_weights
from usreg.registration import ESTIMATORS
from usreg.simulation import mean_error_mm


@cache
def pair_of(tier):
    return make_pair("simulated", tier, seed=1)


@cache
def plain_result():
    return usreg.register(pair_of("large").fixed, pair_of("large").moving)


def gap_from_plain(matrix):
    return mean_error_mm(pair_of("large").fixed, matrix, plain_result().moving_to_fixed)


@pytest.mark.parametrize("tier", TIERS)
def test_simulated_pairs(tier):
    pair = pair_of(tier)
    result = usreg.register(pair.fixed, pair.moving)
    assert result.trusted, result.reason
    assert pair.error_mm(result.moving_to_fixed) < 1


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("source", ["echo", "brain"])
def test_real_anatomy(real_data, source, tier):
    pair = make_pair(source, tier, seed=1)
    result = usreg.register(pair.fixed, pair.moving)
    assert result.trusted, result.reason
    assert pair.error_mm(result.moving_to_fixed) < limit_mm(pair.fixed) / 2


@pytest.mark.parametrize("name", ["nlm", "none"])
def test_the_other_filters(name):
    pair = pair_of("turned")
    assert pair.error_mm(usreg.register(pair.fixed, pair.moving, filter=name).moving_to_fixed) < 1


def test_the_figures_describe_the_motion(simulated_pair):
    result = usreg.register(simulated_pair.fixed, simulated_pair.moving)
    k, j, i = np.mean(np.nonzero(simulated_pair.moving.voxels), 1)
    centre = simulated_pair.moving.voxel_to_world @ [i, j, k, 1]
    assert result.rotation_deg == pytest.approx(25, abs=0.5)
    assert result.shift_mm == pytest.approx(np.linalg.norm(simulated_pair.moving_to_fixed @ centre - centre), abs=0.7)
    assert result.similarity_before < 0.3 < 0.8 < result.similarity_after
    assert result.moving_to_fixed.dtype == np.float64
    assert np.allclose(result.moving_to_fixed[:3, :3] @ result.moving_to_fixed[:3, :3].T, np.eye(3), atol=1e-12)


def test_overlap_is_measured():
    from training.comparison.tiers import overlap

    pair = pair_of("apart")
    assert usreg.register(pair.fixed, pair.moving).overlap == pytest.approx(overlap(pair), abs=0.06)


def test_the_same_input_gives_the_same_result_and_is_left_alone():
    pair = pair_of("large")
    before = pair.moving.voxels.copy()
    again = usreg.register(pair.fixed, pair.moving)
    assert np.array_equal(again.moving_to_fixed, plain_result().moving_to_fixed)
    assert np.array_equal(pair.moving.voxels, before)


def test_the_itk_transform_takes_a_fixed_point_to_its_moving_point():
    pair, flip = pair_of("large"), np.array([-1, -1, 1])
    transform = usreg.register(pair.fixed.to_sitk(), pair.moving.to_sitk()).to_sitk()
    point = np.array([5.0, -8, 60, 1])
    found = transform.TransformPoint((point[:3] * flip).tolist())
    assert isinstance(transform, sitk.Transform)
    assert np.linalg.norm(found * flip - (np.linalg.inv(pair.moving_to_fixed) @ point)[:3]) < 0.5


@settings(max_examples=8)
@given(rigid_motions, rigid_motions, st.booleans())
def test_moving_the_headers_or_swapping_the_volumes_keeps_the_alignment(one, other, swap):
    volumes = pair_of("large").fixed.moved(one), pair_of("large").moving.moved(other)
    matrix = (
        np.linalg.inv(usreg.register(*volumes[::-1]).moving_to_fixed)
        if swap
        else usreg.register(*volumes).moving_to_fixed
    )
    assert gap_from_plain(np.linalg.inv(one) @ matrix @ other) < 0.5


@settings(max_examples=8)
@given(st.permutations(range(3)), st.sets(st.integers(0, 2)))
def test_flipped_and_permuted_axes_give_the_same_physical_answer(order, flips):
    pair = pair_of("large")
    voxels, affine = pair.moving.voxels, pair.moving.voxel_to_world.copy()
    for axis in flips:
        affine[:, 3] += affine[:, 2 - axis] * (voxels.shape[axis] - 1)
        affine[:, 2 - axis] *= -1
        voxels = np.flip(voxels, axis)
    moving = usreg.Volume(voxels.transpose(order), affine[:, [*(2 - axis for axis in order[::-1]), 3]])
    assert gap_from_plain(usreg.register(pair.fixed, moving).moving_to_fixed) < 0.5


@pytest.mark.parametrize(
    "change",
    [
        lambda v: v.astype(np.uint16) * 200,
        lambda v: v / 255,
        lambda v: v * 1e-6,
        lambda v: np.where(v > 0, v, np.nan),
        lambda v: np.where(v > 0, v, -1024.0),
        lambda v: v * (v > 45),
        lambda v: np.pad(v, ((0, 90), (0, 60), (0, 70))),
    ],
    ids=["uint16", "0 to 1", "tiny", "NaN outside", "constant outside", "black blood", "mostly empty"],
)
def test_other_grey_scales_and_backgrounds_give_the_same_answer(change):
    pair = pair_of("large")
    result = usreg.register(*(replace(volume, voxels=change(volume.voxels)) for volume in (pair.fixed, pair.moving)))
    assert result.trusted, result.reason
    assert gap_from_plain(result.moving_to_fixed) < 0.5


def test_volumes_cropped_to_no_background(simulated_pair):
    def cropped(volume):
        corner = np.array([50, 38, 41])
        shift = rigid((0, 0, 0), corner[::-1])
        voxels = volume.voxels[tuple(map(slice, corner, np.add(corner, (44, 42, 46))))]
        assert (voxels > 0).mean() > 0.98
        return usreg.Volume(voxels, volume.voxel_to_world @ shift)

    fixed = cropped(simulated_pair.fixed)
    result = usreg.register(fixed, simulated_pair.moving)
    assert result.trusted, result.reason
    assert mean_error_mm(fixed, result.moving_to_fixed, simulated_pair.moving_to_fixed) < 1


def test_a_mask_keeps_out_what_did_not_move():
    pair = pair_of("large")
    stale = pair.moving.voxels.copy()
    half = stale.shape[2] // 2
    stale[..., :half] = pair.fixed.voxels[..., :half]
    moving = replace(pair.moving, voxels=stale)
    unmasked = usreg.register(pair.fixed, moving)
    assert unmasked.reason_code == "split"

    fresh = usreg.Volume(np.ones_like(stale[..., half:]), moving.voxel_to_world @ rigid((0, 0, 0), (half, 0, 0)))
    assert pair.error_mm(usreg.register(pair.fixed, moving, moving_mask=fresh).moving_to_fixed) < 1


def test_a_mask_beside_the_sector_is_refused():
    pair = pair_of("large")
    with pytest.raises(usreg.InputError, match="covers none"):
        usreg.register(pair.fixed, pair.moving, fixed_mask=pair.fixed.moved(rigid((0, 0, 0), (900, 0, 0))))


def test_the_local_method_needs_a_start_and_the_default_outgrows_a_bad_one():
    pair = pair_of("turned")
    near = rigid((0.04, 0, -0.03), (2, -1, 1)) @ pair.moving_to_fixed
    assert not usreg.register(pair.fixed, pair.moving, method="local").trusted
    assert pair.error_mm(usreg.register(pair.fixed, pair.moving, method="local", initial=near).moving_to_fixed) < 1
    assert pair.error_mm(usreg.register(pair.fixed, pair.moving, initial=rigid()).moving_to_fixed) < 1


def test_the_thesis_method_is_judged_by_its_own_error(tmp_path):
    pair, (network, size) = pair_of("small"), thesis_weights.read(thesis_weights.SHIPPED, "bilateral")
    (tmp_path / "once").write_bytes(thesis_weights.serialise(network, replace(size, passes=1), "bilateral"))
    result = usreg.register(pair.fixed, pair.moving, method="thesis", weights=tmp_path / "once")
    error = pair.error_mm(result.moving_to_fixed)
    assert 0.7 * error < result.expected_error_mm < 1.5 * error + 1
    assert error > limit_mm(pair.fixed) / 2
    assert result.reason_code == "network-disagrees"


def test_the_thesis_method_is_trusted_where_it_is_right(monkeypatch):
    pair = pair_of("small")
    monkeypatch.setattr("usreg.papers.thesis.ThesisEstimator.motion", lambda *_: pair.moving_to_fixed)
    result = usreg.register(pair.fixed, pair.moving, method="thesis")
    assert result.trusted, result.reason
    assert pair.error_mm(result.moving_to_fixed) < 0.01


def test_every_method_on_offer_has_an_estimator():
    assert tuple(ESTIMATORS) == METHODS


@pytest.mark.parametrize("option", ["filter", "method", "device"])
def test_an_unknown_choice_is_named(option):
    with pytest.raises(usreg.InputError, match=f"{option} must be one of"):
        usreg.register(pair_of("large").fixed, pair_of("large").moving, **{option: "fast"})


def test_an_absurd_spacing_along_one_axis_is_named():
    flat = pair_of("large").fixed.moved(np.diag([1, 1, 1e-3, 1]))
    with pytest.raises(usreg.InputError, match="check the spacing along each axis"):
        usreg.register(flat, flat)


def test_spacing_in_other_units_is_named():
    pair = pair_of("large")
    with pytest.raises(usreg.InputError, match="10 times as wide"):
        usreg.register(pair.fixed, pair.fixed.moved(np.diag([0.1, 0.1, 0.1, 1])))
