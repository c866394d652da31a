"""Each trick for speed in the search, the fit and the cascade, against the plain formula."""

from threading import get_ident

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import usreg
from usreg.compute import rigid
from usreg.compute.backend import CPU, to_floats
from usreg.compute.threads import half_the_cores, shared_out
from usreg.ct import cascade, deformation, echo_model, plans, search, signs
from usreg.ct.fit import IN_PLANE, chain_rule
from usreg.ct.neighbourhoods import Neighbourhoods, along, windows
from usreg.ct.reach import Reach, voxels_near
from usreg.ct.series import Series
from usreg.ct.steps import refine, solve_in_plane
from usreg.scan.echoes import as_echo
from usreg.scan.probe import find_probe
from usreg.scan.regrid import Grid
from usreg.trust.ct import VOLUME_BARS
from usreg.trust.gate import judge

TYPICAL = to_floats(np.array(echo_model.DARK_CONTRAST))


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def random_poses(count, shift_mm=10.0):
    return rigid.from_twist(noise(count, 6) * torch.tensor([0.2] * 3 + [shift_mm] * 3))


@pytest.fixture(scope="module")
def scene(volume_view):
    echo = as_echo(volume_view.fixed)
    return Series(find_probe(echo), {0: echo}, [volume_view.moving], plans.VOLUME, None, CPU).scene(0)


@pytest.fixture(scope="module")
def truth(scene, volume_view):
    return to_floats(np.linalg.inv(volume_view.moving_to_fixed) @ scene.probe.to_world)[None]


def test_the_sum_over_rays_is_a_sum_of_indexed_rows():
    table, lies_along = noise(6, 4, 5), torch.randint(6, (9, 4), generator=torch.Generator().manual_seed(0))
    assert_close(search.sum_over_rays(table, lies_along), table[lies_along, torch.arange(4)].sum(1))


def test_a_shared_direction_is_within_a_step_of_each_turned_ray():
    own, reach = torch.nn.functional.normalize(noise(7, 3)), Reach(noise(1, 3), random_poses(50)[:, :3, :3], 0.1)
    vectors, lies_along = search.shared_directions(reach, own)
    assert (vectors[lies_along] - own @ reach.rotations.mT).norm(dim=-1).max() < reach.step


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_packed_reader_reads_the_nearest_voxel_and_extends_the_border(dtype):
    grid = Grid(noise(2, 5, 7, 9).to(dtype), np.diag([2.0, 2, 2, 1]))
    apexes, samples = torch.tensor([[0.0, 0, 0], [4, -2, 2]]), 8 * noise(3, 11, 3)
    indices = rigid.apply(grid.to_indices(), apexes[:, None] + samples[:, None]).round().long()
    i, j, k = indices.clamp(min=0).minimum(torch.tensor([8, 6, 4])).unbind(-1)
    assert torch.equal(search.RayReader(grid, apexes, samples).read(slice(None)), grid.values[:, k, j, i])


def test_images_that_share_a_rendering_score_as_each_does_alone(scene, truth):
    rays, coarse = scene.rays(plans.VOLUME.search_rays, search.SIGMA_MM), scene.materials.coarse
    images = [rays, rays._replace(grey=rays.grey.flip(0) * rays.inside)]
    reach = Reach(voxels_near(truth[:, :3, 3], 6, coarse), (truth @ random_poses(20))[:, :3, :3], 0.12)
    together = search.pose_scores(images, coarse, TYPICAL, reach)
    assert_close(together, [search.pose_scores([image], coarse, TYPICAL, reach)[0] for image in images])
    assert not torch.allclose(*together)


def test_the_highest_scores_are_those_of_a_full_sort_and_never_nan():
    scores, reach = noise(200, 30), Reach(noise(30, 3), noise(200, 3, 3), 0.1)
    assert_close(scores[search.highest(scores, reach, 20)], scores.flatten().topk(20).values)
    scores[::2, 3] = torch.nan
    assert scores[search.highest(scores, reach, 20)].isfinite().all()


def test_the_typical_echo_is_the_models_terms_at_their_typical_weights():
    """Where no air is near, and without the boundaries, which the search leaves out."""
    sampled, depths, weights = noise(1, 5, 3, 20).abs(), torch.arange(20.0) * 3 + 5, TYPICAL.clone()
    sampled[:, 0], weights[[5, 7]] = 0, 0
    mixture = echo_model.typical_mixture(Grid(sampled[0, :, None], np.eye(4)), weights).values
    plain = torch.tensordot(weights, echo_model.terms(sampled, depths, 3.0, 3.0)[0], 1)
    assert_close(echo_model.TypicalEcho(weights, depths, 3.0, 3.0, torch.float32)(*mixture)[0], plain)


def test_the_shadow_is_a_running_sum_of_air():
    sampled, depths = torch.rand(1, 5, 20, generator=torch.Generator().manual_seed(0)) * 0.3, torch.arange(20.0) * 2
    loss = (sampled[0, 0] - 0.15).clamp(min=0) * (depths > echo_model.WINDOW_MM) * echo_model.AIR_LOSS * 2
    assert_close(echo_model.terms(sampled, depths, 2.0, 3.0)[0, 4], (loss / 2 - loss.cumsum(0)).exp())


def test_fitted_weights_recover_the_proportions_of_a_mixture():
    rows, mixture = noise(1, 8, 4000), TYPICAL + 0.3 * noise(8)
    weights = echo_model.fitted_weights(rows, 7 * mixture @ rows[0], TYPICAL)[0]
    assert torch.cosine_similarity(weights, mixture, 0) > 0.99 > torch.cosine_similarity(TYPICAL, mixture, 0)


@pytest.mark.parametrize("axis", range(3))
def test_a_product_along_an_axis(axis):
    fields = noise(2, 4, 5, 6)
    matrix = noise(fields.shape[1 + axis], 3)
    assert_close(along(fields, axis, matrix), (fields.movedim(1 + axis, -1) @ matrix).movedim(-1, 1 + axis))


def test_neighbourhoods_are_products_of_windows_that_add_up_to_one():
    field = noise(8, 10, 12)
    near = Neighbourhoods(field, {0: 2.0, 1: 2.0, 2: 1.0}, 3.0)
    sides = windows(8, 1.5, CPU), windows(10, 1.5, CPU), windows(12, 3.0, CPU)
    cells = near.gather(field)
    assert_close(cells, torch.einsum("twd,ta,wb,dc->abc", field, *sides))
    assert_close(near.spread(torch.ones_like(cells)), torch.ones_like(field))


def test_slopes_along_the_rays_give_the_gradient_in_space(scene):
    level, gradient = scene.finest, torch.tensor([0.3, -0.5, 0.8])
    field = level.rays.points @ gradient
    slopes = [slope.reshape(1, -1) for slope in torch.gradient(field)]
    found = chain_rule(slopes, level.duals.flatten(1, 3).mT)[0].T
    assert (found - gradient).norm(dim=1).max() < 0.05


def test_sharp_materials_are_those_of_the_whole_grid():
    units = Grid(300 * noise(1, 5, 7, 9), np.eye(4))
    whole, points = echo_model.materials(units), torch.tensor([[0.0, 0, 0, 1], [2, -1, 1, 1]]).T
    core, pose = Grid(whole.values[4:], whole.to_world), torch.eye(4)[None]
    assert_close(echo_model.sharp_materials(units, core, pose, points), whole.under(pose, points), atol=1e-4, rtol=0)


def test_the_step_in_the_plane_solves_the_three_equations_of_the_plane():
    root, pull = noise(4, 6, 9), noise(4, 6, 1)
    hessian, plain = root @ root.mT, torch.zeros_like(pull)
    plain[:, IN_PLANE] = torch.linalg.solve(hessian[:, IN_PLANE, IN_PLANE], pull[:, IN_PLANE])
    assert_close(solve_in_plane(hessian, pull), plain)


def test_holding_the_weights_between_steps_ends_where_fitting_them_each_time_does(scene, truth):
    start = plain = truth @ rigid.from_twist(torch.tensor([0.01, 0, -0.01, 1.5, -1, 1]))
    for _ in range(5):
        plain, _ = refine(scene.finest, TYPICAL, plain, 1)
    held, _ = refine(scene.finest, TYPICAL, start, 5)
    assert scene.ruler.between(held, plain) < 0.2 < 1.5 < scene.ruler.between(start, plain)


def test_the_ruler_gives_the_rms_gap_even_far_from_the_origin():
    points, poses = 30 * noise(200, 3), random_poses(6)
    moved = rigid.apply(poses, points)
    poses[:, :3, 3] += 2000
    plain = (moved[:, None] - moved).square().sum(-1).mean(-1).sqrt()
    assert_close(cascade.Ruler(points).between(poses, poses), plain, atol=0.01, rtol=0.01)


def test_distinct_poses_are_those_that_a_loop_would_choose():
    places, stage = 8 * noise(60, 3), plans.VOLUME.stages[1]
    gaps = torch.cdist(places, places)
    apart = [min(gaps[n, :n].tolist(), default=np.inf) for n in range(60)]
    others = [n for n in range(60) if apart[n] > cascade.OTHER_MM][: stage.poses // 2 + 1]
    near = [n for n in range(60) if apart[n] > stage.apart_mm and n not in others][: stage.poses - len(others)]
    assert cascade.distinct(gaps, stage).nonzero().flatten().tolist() == sorted(others + near)


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_jobs_that_are_shared_out_come_back_in_order(count, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    with half_the_cores():
        found = shared_out(lambda number: (number, get_ident()), range(count), CPU)
    assert [number for number, _ in found] == list(range(count))
    assert len({thread for _, thread in found}) == min(count, 2)


def test_nan_is_ranked_last():
    assert cascade.best_first(torch.tensor([0.1, torch.nan, 0.5, -0.2])).tolist() == [2, 0, 3, 1]


@pytest.mark.parametrize(("spoilt", "count"), [(0, 1), (1, 1), (0, 2)])
def test_a_score_that_is_nan_is_never_trusted(scene, truth, volume_view, monkeypatch, spoilt, count):
    level, poses = scene.finest, torch.cat([truth, truth @ random_poses(1)])

    def verdict():
        return judge(signs.measure(scene, volume_view.moving, poses, TYPICAL, truth[0], VOLUME_BARS).evidence)

    def with_nan(*arguments, lookup=level.materials):
        sampled = lookup(*arguments)
        sampled[spoilt : spoilt + count, :, 100] = torch.nan
        return sampled

    assert verdict().trusted
    monkeypatch.setattr(level, "materials", with_nan)
    assert verdict().reason_code == "not-measured"


def test_a_slice_that_stops_bending_early_gains_little_more_by_going_on(slice_pair, monkeypatch):
    def gain():
        return usreg.register_slice(slice_pair.fixed, slice_pair.moving).signs["deformation_gain"]

    quick = gain()
    monkeypatch.setattr(deformation, "NO_GAIN", -1)
    monkeypatch.setattr(deformation, "SLICE_GAIN", -1)
    assert gain() == pytest.approx(quick, abs=0.03)
