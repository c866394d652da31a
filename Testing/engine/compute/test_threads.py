"""Short operations get half of the cores, two jobs run at once, and the caller's threads come back."""

import threading

import numpy as np
import pytest
import torch

import usreg
from usreg.align import preparation
from usreg.compute import threads
from usreg.compute.backend import run_on
from usreg.scan import sector


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(("cores", "given", "used", "each"), [(1, 1, 1, 1), (2, 2, 1, 1), (8, 8, 4, 2), (8, 3, 3, 1)])
def test_threads_are_limited_for_the_job_alone(monkeypatch, set_threads, cores, given, used, each):
    monkeypatch.setattr(threads, "_cores", lambda: cores)
    set_threads(given)
    count = torch.get_num_threads
    assert run_on("cpu", lambda cpu: (threads.side_by_side(count, count, cpu), count()))[0] == ((each, each), used)
    assert run_on("cpu", lambda _: count(), long_operations=True)[0] == given
    with pytest.raises(ZeroDivisionError):
        run_on("cpu", lambda cpu: threads.side_by_side(lambda: 1 / 0, count, cpu))
    assert count() == given


@pytest.mark.parametrize("given", [1, 2])
def test_a_caller_who_allows_one_thread_gets_no_second(set_threads, given):
    set_threads(given)
    used = run_on("cpu", lambda cpu: threads.side_by_side(threading.get_ident, threading.get_ident, cpu))[0]
    assert len(set(used)) == given


def test_side_by_side_gives_the_very_same_pose(monkeypatch, set_threads, simulated_pair):
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    poses = []
    for given in (1, 2):
        set_threads(given)
        preparation._slot_for.cache_clear()
        poses.append(usreg.register(simulated_pair.fixed, simulated_pair.moving, device="cpu").moving_to_fixed)
    np.testing.assert_array_equal(*poses)
    assert simulated_pair.error_mm(poses[0]) < 0.5


def test_the_survey_before_a_search_wakes_no_more_threads_than_the_search(monkeypatch, set_threads, simulated_pair):
    """Threads that have worked spin for some milliseconds afterwards, on the core that the search needs."""
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    set_threads(2)
    seen, fill = set(), sector.fill_sector
    monkeypatch.setattr(sector, "fill_sector", lambda echo: seen.add(torch.get_num_threads()) or fill(echo))
    usreg.register(simulated_pair.fixed, simulated_pair.moving)
    assert seen == {1}
