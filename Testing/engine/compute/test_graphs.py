"""The bookkeeping of CUDA graphs, with a stand-in for capture that keeps a graph's rule: its tensors never move."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import usreg
from usreg.compute import graphs
from usreg.compute.backend import constant
from usreg.simulation import Scanner, mean_error_mm, probe_movement
from usreg.simulation.procedure import Procedure


@pytest.fixture
def captures(monkeypatch):
    made = []

    def capture(work):
        outputs = work()

        def replay():
            for held, new in zip(tree_leaves(outputs), tree_leaves(work()), strict=True):
                if isinstance(held, torch.Tensor):
                    held.copy_(new)

        made.append(work)
        return replay, outputs

    monkeypatch.setattr(graphs, "_can_capture", lambda _: True)
    monkeypatch.setattr(graphs, "_capture", capture)
    graphs._graph_for.cache_clear()
    yield made
    graphs._graph_for.cache_clear()


def scaled(pair, factor):
    return {"sum": (pair[0] + pair[1]) * factor}


def test_each_call_gets_its_own_result_and_each_shape_and_constant_its_own_graph(captures):
    cases = [(length, factor, float(n)) for length in (2, 3) for factor in (1, 5) for n in range(4)]
    results = [graphs.replayed(scaled, (torch.full((length,), n), torch.ones(length)), k) for length, k, n in cases]
    assert [result["sum"].tolist() for result in results] == [[(n + 1) * k] * length for length, k, n in cases]
    assert len(captures) == 4


def test_a_failed_capture_runs_the_plain_way_and_is_not_tried_again(captures, monkeypatch):
    def refuse(work):
        captures.append(work)
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(graphs, "_capture", refuse)
    sums = [graphs.replayed(scaled, (torch.ones(1), torch.ones(1) * n), 2)["sum"].item() for n in range(4)]
    assert (sums, len(captures)) == ([2, 4, 6, 8], 1)


def test_a_graph_keeps_the_constants_that_it_reads(captures):
    ones, graph = constant(lambda: torch.ones(2)), graphs._Graph()
    for _ in range(2):
        graph.run(lambda values: values + ones(), (torch.ones(2),))
    assert any(kept is ones() for kept in graph.constants)


def test_replayed_searches_give_the_plain_poses(request):
    pairs = [probe_movement(3, 48, degrees, 5) for degrees in (5, 15, 25)]
    plain = [usreg.register(pair.fixed, pair.moving).moving_to_fixed for pair in pairs]
    captures = request.getfixturevalue("captures")
    replayed = [usreg.register(pair.fixed, pair.moving).moving_to_fixed for pair in pairs]
    assert len(captures) == 2  # one prepares a volume, and one searches
    np.testing.assert_array_equal(replayed, plain)
    assert max(pair.error_mm(found) for pair, found in zip(pairs, replayed, strict=True)) < 1


def test_replayed_tracker_steps_give_the_plain_poses(request):
    beat = Procedure(1, 56, scanner=Scanner(rays=(40, 40, 80))).reference(5)

    def follow():
        tracker = usreg.Tracker(beat)
        return [tracker.update(frame) for frame in beat]

    plain = follow()
    captures = request.getfixturevalue("captures")
    replayed = follow()
    assert captures
    assert [result.signs for result in replayed] == [result.signs for result in plain]
    assert max(mean_error_mm(beat[0], result.moving_to_fixed, np.eye(4)) for result in replayed) < 0.3
