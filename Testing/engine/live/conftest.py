from concurrent.futures import Future
from contextlib import ExitStack, closing
from itertools import islice
from threading import Thread

import pytest

import usreg
from Testing.engine.live.peers import Scanner
from Testing.engine.loops import heartbeat
from usreg.live import client, connection
from usreg.live.link import Link


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(client, "RETRY_S", 0.01)


@pytest.fixture
def closed_later():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def scanner(closed_later):
    return closed_later(Scanner())


@pytest.fixture
def background():
    """Starts a job and gives its Future. A job that never ends fails its test, and does not hold up the rest."""

    def start(job, *arguments):
        future = Future()

        def run():
            try:
                future.set_result(job(*arguments))
            except BaseException as error:
                future.set_exception(error)

        Thread(target=run, daemon=True).start()
        return future

    return start


@pytest.fixture
def tracker():
    return usreg.Tracker(heartbeat(), device="cpu")


@pytest.fixture
def follow(monkeypatch, tracker, background, closed_later):
    """Starts a link that tracks `count` images."""
    monkeypatch.setattr(connection, "LINGER_S", 0.05)

    def start(address, count, **options):
        link = closed_later(Link(tracker, address, **options))
        background(list, islice(link.follow(), count))
        return link

    return start
